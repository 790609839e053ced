//! Advice that a reply gives the agent besides its rows: warnings, hints and notes on columns.
//!
//! All advice is worked out through an `AgentVisibleDatabase`, which shows only what the policy lets the agent
//! see. So no advice can tell of a table, a column or a row that is withheld.
//!
//! | Modules | Advice |
//! |---|---|
//! | `checks` | Warnings of valid SQL that gives a wrong result |
//! | `diagnosis`, `hints`, `missing_features` | The place of an SQL error, and what to change |
//! | `table_facts`, `samples`, `stored_as` | Notes on how a column's values are stored, such as times in milliseconds |
//! | `slow_steps` | The step of a plan that is the likely cause of a time-out |
//! | `likely_joins` | Joins that no foreign key declares |
//! | `quicker_plans` | No advice itself: it lets queries and probes use `shop-sql-plans` |

pub mod checks;
mod diagnosis;
pub mod hints;
pub mod likely_joins;
pub mod missing_features;
pub mod quicker_plans;
pub mod samples;
pub mod slow_steps;
mod stored_as;
pub mod table_facts;
pub mod table_finder;

pub use diagnosis::{diagnose_sql_error, prepare_with_hints};
