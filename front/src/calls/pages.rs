//! Remembers where the recent pages of queries and searches ended.
//!
//! Each page is a call of its own, and the next page may go to another worker. So the front keeps
//! each page's end, and hands it to the worker of the call that continues there. That worker can
//! then tell whether the result has changed between the two pages.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
    sync::{Mutex, MutexGuard},
};

use shop_sql_ipc::frame;
use shop_sql_messages::call::{PageEnd, WorkerCall};
use shop_sql_syntax::token::{TokenKind, tokens};

/// How many page ends the front remembers. The oldest one is forgotten to make room for a new one.
const MAX_REMEMBERED_PAGE_ENDS: usize = 4096;

/// Identifies the page of a query or a search that a call asks for.
#[derive(Clone, Copy)]
pub struct RequestedPage {
    /// A hash of the query or search and its arguments, which is the same for all its pages.
    query_hash: u64,
    /// The offset at which the requested page starts.
    offset: u64,
}

impl RequestedPage {
    /// Returns the page that `call` asks for, or `None` if the call is neither a paged query nor a
    /// search.
    pub fn from_call(call: &WorkerCall) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        let offset = match call {
            WorkerCall::Search { text, table, offset } => {
                (text, table).hash(&mut hasher);
                *offset
            }
            WorkerCall::Query { sql: sql_or_name, arguments, paging }
            | WorkerCall::NamedQuery { name: sql_or_name, arguments, paging } => {
                hash_sql_tokens(sql_or_name, &mut hasher);
                frame::encode_frame(arguments).hash(&mut hasher);
                paging.offset
            }
            _ => return None,
        };
        mem::discriminant(call).hash(&mut hasher);
        Some(Self { query_hash: hasher.finish(), offset })
    }
}

/// Hashes SQL so that spacing, comments and semicolons make no difference. Letter case counts only
/// in strings and placeholders.
fn hash_sql_tokens(sql: &str, hasher: &mut DefaultHasher) {
    for token in tokens(sql) {
        if token.is(";") {
            continue;
        }
        if matches!(token.kind, TokenKind::String | TokenKind::Placeholder) {
            token.text.hash(hasher);
        } else {
            token.text.to_ascii_lowercase().hash(hasher);
        }
    }
}

/// The ends of the latest pages of all queries and searches, the newest first.
#[derive(Default)]
pub struct RecentPageEnds(Mutex<VecDeque<RememberedPageEnd>>);

/// The end of one page of results, with the hash of the query or search that it belongs to.
struct RememberedPageEnd {
    query_hash: u64,
    page_end: PageEnd,
}

impl RecentPageEnds {
    /// Returns the end of the newest remembered page of the same query that ended where `page`
    /// starts.
    pub fn end_of_page_before(&self, page: RequestedPage) -> Option<PageEnd> {
        if page.offset == 0 {
            return None;
        }
        for earlier in self.lock_page_ends().iter() {
            if earlier.query_hash == page.query_hash && earlier.page_end.offset == page.offset {
                return Some(earlier.page_end);
            }
        }
        None
    }

    /// Remembers that `page` ended at `page_end`, for the call that asks for the next page.
    pub fn remember_end(&self, page: RequestedPage, page_end: PageEnd) {
        let mut page_ends = self.lock_page_ends();
        page_ends.truncate(MAX_REMEMBERED_PAGE_ENDS - 1);
        page_ends.push_front(RememberedPageEnd { query_hash: page.query_hash, page_end });
    }

    fn lock_page_ends(&self) -> MutexGuard<'_, VecDeque<RememberedPageEnd>> {
        self.0.lock().expect("nothing panics while it is held")
    }
}
