//! Finds the mistakes that people often make in a policy, for `policy check`.
//!
//! # Terms
//!
//! - A **rule** is a table's row filter or a column's mask. Both are SQL expressions.
//! - Data is **withheld** if the agent does not see it as it is, because it is hidden, masked or
//!   filtered out. A table with rules or hidden columns is **restricted**.
//! - A **plain name** is a table's name without `unrestricted.` before it. In a rule or a view, it
//!   means the table as the agent sees it, and `unrestricted.TABLE` means the real table.
//! - A **stored view** is in the database. A **policy view** is defined in the policy's `[views]`.
//! - The **plan** has an **entry** for each table and view, which says what the policy does to it.
//! - A **finding** is a warning of one likely mistake. It has an id, a subject (a table or a column),
//!   a risk (what could go wrong) and a cure (how to mend it).
//!
//! # Where each finding is made
//!
//! | Module | Findings | Reads rows |
//! |---|---|---|
//! | `sensitive_columns`, `keys_and_copies` | `sensitive-column` | Yes |
//! | `ineffective_rules` | `weak-mask`, `filter-passes-all` | Yes |
//! | `rules` | `rule-reads-restricted`, `bare-outer-name`, `view-on-masked` | No |
//! | `not_tied` | `not-tied` | Only for its cure |
//! | `crossing_keys` | `crosses-tenants` | Yes |
//! | `children` | `unfiltered-child` | No |
//! | `keys` | `key-withheld-on-one-side` | Yes |
//! | `pseudonyms` | `shared-pseudonyms` | No |
//! | `releases` | `releases-withheld` | No |
//! | `views` | `view-bypassed`, and `open-to-new` for a view's `*` | No |
//! | `triggers` | `copied-by-trigger` | No |
//! | `structure` | `unexpectedly-hidden`, `missing-column`, `open-to-new` | No |
//!
//! The front adds `doubtful-query`, from the checks that an agent's query gets.
//!
//! # What always holds
//!
//! 1. No finding quotes a value from the database, although the checks read the real tables.
//! 2. The work on each table is bounded. The result names each table of which only a sample was read,
//!    and each table that could not be read to its end.
//! 3. `not-tied` rests on a proof. The other findings are guesses, and nothing is enforced here, so a
//!    policy without findings can still show too much.
//!
//! # An example
//!
//! A policy filters `orders` by `customer_id = :customer`, and shows `order_items` whole. That table
//! has a foreign key to `orders`, so it shows what the other customers bought. The finding has the id
//! `unfiltered-child`, the subject `order_items`, and the cure `follows = "orders"`.

mod children;
mod crossing_keys;
mod earlier_samples;
mod finder;
mod ineffective_rules;
mod keys;
mod keys_and_copies;
mod negation;
mod not_tied;
mod pseudonyms;
mod releases;
mod rules;
mod sampling;
mod sensitive_columns;
mod structure;
mod triggers;
mod views;

use shop_sql_messages::{findings::FindingsReply, review::ReviewProgress};
use shop_sql_rules::tenants::Ties;
use shop_sql_session::RealData;
use shop_sql_sqlite::error::Result;

pub use self::earlier_samples::TableSamples;
use self::finder::PolicyMistakeFinder;
use crate::foreign_keys::ForeignKeyGraph;

/// Runs every check for likely mistakes on the policy and the real data, and returns the warnings.
pub fn find_policy_mistakes(
    real: RealData,
    on_progress: fn(ReviewProgress),
) -> Result<FindingsReply> {
    let foreign_keys = ForeignKeyGraph::read_from_schema(real)?;
    let none = TableSamples::default();
    find_mistakes_with_samples(
        real,
        &foreign_keys,
        &none,
        &mut TableSamples::default(),
        on_progress,
    )
}

/// Does the same as `find_policy_mistakes`, but uses the samples of an `earlier` search of the same
/// database where they still hold. The samples for the next search go to `kept`.
pub fn find_mistakes_with_samples(
    real: RealData,
    foreign_keys: &ForeignKeyGraph,
    earlier: &TableSamples,
    kept: &mut TableSamples,
    on_progress: fn(ReviewProgress),
) -> Result<FindingsReply> {
    let ties = Ties::decide(real.resolver(), real.policy)?;
    let mut finder = PolicyMistakeFinder::new(real);
    finder.check_for_sensitive_columns(foreign_keys, earlier, kept, on_progress)?;
    for entry in real.plan.shown_entries() {
        finder.check_for_weak_masks(entry)?;
        finder.check_for_filter_that_passes_all_rows(entry)?;
        finder.check_for_rules_that_read_restricted_data(entry);
        finder.check_for_view_on_masked_values(entry);
        finder.check_for_view_column_visible_in_its_table(entry);
        finder.check_for_view_rows_visible_in_its_table(entry);
        finder.check_for_star_in_policy_view(entry);
        finder.check_for_released_data(entry);
    }
    finder.check_for_tables_that_are_not_tied(foreign_keys, &ties)?;
    finder.check_for_keys_that_cross_tenants(foreign_keys, &ties)?;
    finder.check_for_unfiltered_child_tables(foreign_keys, &ties);
    finder.check_for_foreign_keys_withheld_on_one_side(foreign_keys)?;
    finder.check_for_unrelated_columns_sharing_pseudonyms(foreign_keys);
    finder.check_for_unqualified_outer_columns();
    finder.check_for_withheld_data_copied_by_triggers();
    finder.check_for_unexpectedly_hidden_tables();
    finder.check_for_missing_columns();
    finder.check_for_future_tables_and_columns_being_visible();
    Ok(finder.into_findings())
}
