//! Remembers where recent pages ended, since the next page may go to another worker.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Mutex, MutexGuard},
};

use shop_sql_ipc::frame;
use shop_sql_messages::call::{Call, PageEnd};
use shop_sql_syntax::token::{Kind, tokens};

const PAGES_KEPT: usize = 4096;

/// Each page after its query's key, the newest first.
#[derive(Default)]
pub struct LastPages(Mutex<VecDeque<(u64, PageEnd)>>);

/// A key that is the same for every page of one query, and the call's offset. None for a call that has no rows to page.
pub fn key_of(call: &Call) -> Option<(u64, u64)> {
    let mut hasher = DefaultHasher::new();
    let offset = match call {
        Call::Search { text, table, offset } => {
            (text, table).hash(&mut hasher);
            offset
        }
        Call::Query { sql: text, arguments, paging }
        | Call::Named { name: text, arguments, paging } => {
            for token in tokens(text).filter(|token| !token.is(";")) {
                let has_case = matches!(token.kind, Kind::String | Kind::Placeholder);
                if has_case { token.text.into() } else { token.text.to_ascii_lowercase() }
                    .hash(&mut hasher);
            }
            frame::encode(arguments).hash(&mut hasher);
            &paging.offset
        }
        _ => return None,
    };
    std::mem::discriminant(call).hash(&mut hasher);
    Some((hasher.finish(), *offset))
}

impl LastPages {
    pub fn ending_at(&self, (key, offset): (u64, u64)) -> Option<PageEnd> {
        let all = Some(self.all()).filter(|_| offset > 0)?;
        all.iter().find(|(known, end)| (*known, end.offset) == (key, offset)).map(|&(_, end)| end)
    }

    pub fn note(&self, key: u64, end: PageEnd) {
        let mut all = self.all();
        all.truncate(PAGES_KEPT - 1);
        all.push_front((key, end));
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<(u64, PageEnd)>> {
        self.0.lock().expect("nothing panics while it is held")
    }
}
