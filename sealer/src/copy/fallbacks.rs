//! Remembers the tables that failed to copy, and what to do with each in the next attempt.
//!
//! The copy has no journal, so a statement that fails halfway ruins it. The sealer then starts again
//! on an empty copy, and asks less of the table that it was copying.

use std::collections::HashMap;

use shop_sql_rules::plan::PlanEntry;
use shop_sql_sqlite::error::{DatabaseFault, Error, Result, SqliteMessage};

/// Whether SQLite's message says that a full-text table needs a tokenizer which only the database's
/// own program has.
fn lacks_tokenizer(message: &str) -> bool {
    SqliteMessage::classify(message) == SqliteMessage::NoSuchTokenizer
}

/// The fallback for each table that has failed to copy.
#[derive(Default)]
pub struct Fallbacks {
    by_table: HashMap<String, Fallback>,
    /// The table that is being copied, which the next error is blamed on.
    current_table: Option<CurrentTable>,
}

/// The table that the sealer is copying.
struct CurrentTable {
    name: String,
    has_rules: bool,
}

/// How a table is treated after it has failed to copy.
#[derive(Clone, PartialEq)]
pub enum Fallback {
    /// The table is copied without its constraints and expressions, since some row may break one.
    WithoutConstraints,
    /// Queries on the table fail with this message, which quotes no stored value.
    Unreadable(String),
    /// Queries on the table fail as they would on the damaged file.
    Damaged,
}

impl Fallbacks {
    /// Says which entry of the plan is being copied, if any, so that the next error is blamed on it.
    pub fn set_current_entry(&mut self, entry: Option<&PlanEntry>) {
        self.current_table = entry.map(|entry| CurrentTable {
            name: entry.name.clone(),
            has_rules: entry.restriction().is_some(),
        });
    }

    /// The fallback for an entry of the plan, if copying it has failed before.
    pub fn for_entry(&self, entry: &PlanEntry) -> Option<Fallback> {
        self.by_table.get(&entry.name).cloned()
    }

    /// Whether a table is missing from the copy because of its rows or pages, which a commit can change.
    pub fn has_failure_that_a_commit_could_mend(&self) -> bool {
        self.by_table.values().any(|fallback| match fallback {
            Fallback::Unreadable(cause) => !lacks_tokenizer(cause),
            Fallback::Damaged => true,
            Fallback::WithoutConstraints => false,
        })
    }

    /// Chooses the next fallback for the table whose copying has ended with `error`. Fails if another
    /// attempt would do no better.
    pub fn choose_for_current_entry(&mut self, error: Error) -> Result<()> {
        let current_table = self.current_table.take();
        let Some(CurrentTable { name: table, has_rules }) = current_table else {
            return Err(error);
        };
        let fallback = match error {
            Error::DatabaseUnavailable(DatabaseFault::Damaged(_)) => Fallback::Damaged,
            Error::Failed(_) if !self.by_table.contains_key(&table) => Fallback::WithoutConstraints,
            Error::Failed(failure) if has_rules => {
                return Err(Error::RuleFailed { table, cause: failure.message });
            }
            Error::Failed(failure) if lacks_tokenizer(&failure.message) => {
                Fallback::Unreadable(failure.message)
            }
            // Any other message of SQLite's could quote a withheld row.
            Error::Failed(_) => Fallback::Unreadable(format!("{table} could not be copied")),
            other => return Err(other),
        };
        self.by_table.insert(table, fallback);
        Ok(())
    }
}
