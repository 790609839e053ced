//! **Does:** decides what a policy lets the agent see of a database. Secrecy is decided here and
//! nowhere else. `plan/` computes the decision, `fit/` refuses a policy that does not fit the
//! database, `tenants/` proves which tables show only one tenant's rows, `functions/` has the SQL
//! functions that only rules may call, and `manifest.rs` reads what a sealed copy says of its own
//! tables.
//!
//! **Runs in:** a sealer and a worker.
//!
//! **Must not know:** how the decision is enforced. The sealer copies by the plan, and live hiding
//! puts filtering tables in place by it, but this crate depends on neither. Nor does it know the
//! tools or the agent's SQL.
//!
//! # Terms
//!
//! - A **rule** is a mask, a row filter or one of the policy's `[views]`.
//! - The **plan** says of each table, view and column whether it is shown, and how.
//! - A **plain name** in a rule or a view means a table as the agent sees it. `unrestricted.NAME`
//!   means the real one.
//! - The **copy** is a database that holds only what is shown. A **sealer** writes it, and the
//!   kernel then seals it.
//! - A **filtering table** is the virtual table through which live hiding reads a table with rules.
//!
//! # What always holds
//!
//! 1. Whatever the plan does not show is hidden.
//! 2. A rule or a view means what it would on the real tables, or else the rule is refused and the
//!    view is hidden.
//! 3. Nothing is served unless the whole policy fits the database.
//! 4. What the plan shows depends only on the policy and the schema, and never on a row.

mod fit;
mod functions;
pub mod manifest;
pub mod plan;
mod rules;
mod source;
pub mod tenants;

pub use fit::{
    MissingColumn, ServedSnapshot, check_fit, find_missing_columns, notices_for_operator,
};
pub use functions::{PersonalDataKind, RULE_FUNCTION_ALIAS_PREFIX, find_personal_data};
pub use plan::VisibleTable;
pub use rules::PolicyWithInputs;
pub use source::DatabaseSource;
