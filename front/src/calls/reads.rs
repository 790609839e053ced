//! The tables that a worker says one call reads. It is not trusted to be brief.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard},
};

use shop_sql_messages::{call::MAX_LOGGED_NAME_BYTES, failure::cut};

const MAX_NAMES: usize = 1000;

#[derive(Default)]
pub struct Reads(Mutex<Names>);

#[derive(Default)]
pub struct Names {
    pub tables: BTreeSet<String>,
    pub truncated: bool,
}

impl Reads {
    pub fn add(&self, tables: &[String]) {
        let mut names = self.names();
        for table in tables.iter().map(|table| cut(table, MAX_LOGGED_NAME_BYTES)) {
            if names.tables.len() < MAX_NAMES {
                names.tables.insert(table);
            } else {
                names.truncated |= !names.tables.contains(&table);
            }
        }
    }

    pub fn names(&self) -> MutexGuard<'_, Names> {
        self.0.lock().expect("nothing panics while it is held")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_cannot_make_a_record_of_any_length() {
        let reads = Reads::default();
        reads.add(&(0..5000).map(|n| format!("{n}{}", "x".repeat(999))).collect::<Vec<_>>());
        let names = reads.names();
        assert_eq!((names.tables.len(), names.truncated), (MAX_NAMES, true));
        assert!(names.tables.iter().all(|name| name.len() <= MAX_LOGGED_NAME_BYTES));
    }
}
