//! What the sealer has learnt from attempts that failed.
//!
//! The copy has no journal, so a statement that fails halfway spoils it. The sealer then starts again on an empty copy,
//! and asks less of the object that it had in hand.

use std::collections::HashMap;

use shop_sql_rules::plan::Entry;
use shop_sql_sqlite::error::{DatabaseFault, Error, Result};

const NO_TOKENIZER: &str = "no such tokenizer: ";

#[derive(Default)]
pub struct Setbacks {
    by_name: HashMap<String, Setback>,
    /// The object's name, and whether it has rules.
    in_hand: Option<(String, bool)>,
}

#[derive(Clone, PartialEq)]
pub enum Setback {
    /// Some row breaks a constraint, or fails an index's expression.
    NeedsBareTable,
    /// It cannot be read, for a cause that the agent may know.
    Unreadable(String),
    Damaged,
}

impl Setbacks {
    /// Any error from here on is put down to this entry, or to none.
    pub fn take_in_hand(&mut self, entry: Option<&Entry>) -> Option<Setback> {
        self.in_hand = entry.map(|entry| (entry.name.clone(), entry.restriction().is_some()));
        self.by_name.get(&entry?.name).cloned()
    }

    /// Whether a table is missing from the copy for a cause that a commit could end.
    pub fn any_in_the_data(&self) -> bool {
        self.by_name.values().any(|setback| match setback {
            Setback::Unreadable(cause) => !cause.starts_with(NO_TOKENIZER),
            other => *other == Setback::Damaged,
        })
    }

    /// Fails if another attempt would do no better.
    pub fn learn(&mut self, error: Error) -> Result<()> {
        let Some((table, has_rules)) = self.in_hand.take() else { return Err(error) };
        let next = match error {
            Error::Unavailable(DatabaseFault::Damaged(_)) => Setback::Damaged,
            Error::Failed(_) if !self.by_name.contains_key(&table) => Setback::NeedsBareTable,
            Error::Failed(failure) if has_rules => {
                return Err(Error::RuleFailed { table, cause: failure.message });
            }
            // Any other message could quote a withheld row.
            Error::Failed(failure) if failure.message.starts_with(NO_TOKENIZER) => {
                Setback::Unreadable(failure.message)
            }
            Error::Failed(_) => Setback::Unreadable(format!("{table} could not be copied")),
            other => return Err(other),
        };
        self.by_name.insert(table, next);
        Ok(())
    }
}
