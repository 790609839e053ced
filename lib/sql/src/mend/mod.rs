//! Rewrites a query that uses another dialect's constructs as SQLite's SQL, for a hint.
//!
//! The query is not valid SQL, so the rewriting goes by tokens and can go wrong. The result is
//! never run in the agent's place, and the caller offers it only if it compiles.

mod calls;
mod clauses;
mod pivot;
mod syntax;
mod unnest;

pub use self::pivot::ColumnLookup;
use self::syntax::{Mend, QueryTokens};
use crate::token::without_comments;

/// The longest query, in bytes, that is mended. A hint repeats all of it.
const MAX_QUERY_BYTES: usize = 3000;
/// The most constructs that are rewritten in one query.
const MAX_MENDS: usize = 20;

/// A query in SQLite's dialect that stands for one in another.
pub struct MendedQuery {
    /// The whole rewritten query.
    pub sql: String,
    /// A sentence for each kind of construct that was rewritten, with any difference in meaning.
    pub remarks: Vec<&'static str>,
}

/// Rewrites every construct of another dialect in `sql` that has a known equivalent. Returns `None`
/// if there is none, or if the query is too long for a hint.
pub fn mend_query(sql: &str, columns_of: ColumnLookup) -> Option<MendedQuery> {
    let mut mended = MendedQuery { sql: without_comments(sql), remarks: Vec::new() };
    for _ in 0..MAX_MENDS {
        if mended.sql.len() > MAX_QUERY_BYTES {
            return None;
        }
        let Some(mend) = first_mend(&QueryTokens::new(&mended.sql), columns_of) else { break };
        if !mended.remarks.contains(&mend.remark) {
            mended.remarks.push(mend.remark);
        }
        mended.sql = mend.apply(&mended.sql)?;
    }
    if mended.remarks.is_empty() { None } else { Some(mended) }
}

/// Finds the first construct that can be rewritten. Going from left to right, the calls in a select
/// list are SQLite's by the time that `GROUP BY ALL` asks which of them are aggregates.
fn first_mend(query: &QueryTokens, columns_of: ColumnLookup) -> Option<Mend> {
    (0..query.tokens.len()).find_map(|at| {
        calls::mend_call(query, at)
            .or_else(|| clauses::mend_by_all(query, at))
            .or_else(|| clauses::mend_column_aliases(query, at))
            .or_else(|| unnest::mend_unnest(query, at))
            .or_else(|| pivot::mend_pivot_statement(query, at))
            .or_else(|| pivot::mend_pivot_clause(query, at, columns_of))
    })
}
