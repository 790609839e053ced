//! Collects the names of the tables that a worker says a call reads, for the call's audit record.
//!
//! A worker is not trusted, so both the number of names and the length of each are bounded.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard},
};

use shop_sql_messages::{call::MAX_LOGGED_NAME_BYTES, failure::truncate_with_mark};

/// The most table names that one call's audit record lists.
const MAX_LOGGED_TABLES: usize = 1000;

/// The names of the tables that a worker has so far reported reading for one call.
#[derive(Default)]
pub struct TablesReadByCall(Mutex<LoggedTableNames>);

/// The bounded list of table names that goes into one call's audit record.
#[derive(Default)]
pub struct LoggedTableNames {
    /// The names of the tables and views that the call read, each truncated to
    /// `MAX_LOGGED_NAME_BYTES`.
    pub names: BTreeSet<String>,
    /// Whether some table names were dropped because the list was full.
    pub is_truncated: bool,
}

impl TablesReadByCall {
    /// Adds the table names that a worker has reported, as far as there is room for them.
    pub fn add_reported_names(&self, reported_names: &[String]) {
        let mut logged = self.lock_names();
        for reported_name in reported_names {
            let name = truncate_with_mark(reported_name, MAX_LOGGED_NAME_BYTES);
            if logged.names.len() < MAX_LOGGED_TABLES {
                logged.names.insert(name);
            } else if !logged.names.contains(&name) {
                logged.is_truncated = true;
            }
        }
    }

    /// Locks and returns the table names that have been collected so far.
    pub fn lock_names(&self) -> MutexGuard<'_, LoggedTableNames> {
        self.0.lock().expect("nothing panics while it is held")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_cannot_make_a_record_of_any_length() {
        let long_names: Vec<String> =
            (0..5000).map(|n| format!("{n}{}", "x".repeat(999))).collect();
        let tables_read = TablesReadByCall::default();
        tables_read.add_reported_names(&long_names);
        let logged = tables_read.lock_names();
        assert_eq!((logged.names.len(), logged.is_truncated), (MAX_LOGGED_TABLES, true));
        assert!(logged.names.iter().all(|name| name.len() <= MAX_LOGGED_NAME_BYTES));
    }
}
