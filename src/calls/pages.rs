//! Remembers which state of the database each recent query's last page saw, since the next page may
//! go to another worker.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Mutex, MutexGuard},
};

use shop_sql_wire::{call::Call, frame};

const QUERIES_KEPT: usize = 256;

/// Each query's key and version, the newest first.
#[derive(Default)]
pub struct LastPages(Mutex<VecDeque<(u64, u64)>>);

/// The same for every page of one query. None for a call that has no rows to page.
pub fn key_of(call: &Call) -> Option<u64> {
    let mut first_page = call.clone();
    match &mut first_page {
        Call::Search { offset, .. } => *offset = 0,
        other => *other.paging_mut()? = Default::default(),
    }
    let mut hasher = DefaultHasher::new();
    frame::encode(&first_page).hash(&mut hasher);
    Some(hasher.finish())
}

impl LastPages {
    pub fn version(&self, key: u64) -> Option<u64> {
        self.all().iter().find(|&&(known, _)| known == key).map(|&(_, version)| version)
    }

    pub fn note(&self, key: u64, version: u64) {
        let mut all = self.all();
        all.retain(|&(known, _)| known != key);
        all.truncate(QUERIES_KEPT - 1);
        all.push_front((key, version));
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<(u64, u64)>> {
        self.0.lock().expect("nothing panics while it is held")
    }
}
