//! Keeps the rows that recent queries read beyond their page, for the calls that ask for the next
//! pages.

use std::collections::VecDeque;

use shop_sql_ipc::argument::ParameterValue;
use shop_sql_sqlite::storage::DataVersion;
use shop_sql_syntax::admission::AdmittedQuery;

use super::row_buffer::RowBuffer;

/// The most queries whose read-ahead rows a worker keeps at one time.
const MAX_CACHED_QUERIES: usize = 3;

/// The rows that recent queries read beyond their page, kept so that the next page need not run the
/// query again. The cache holds no lock on any database.
#[derive(Default)]
pub struct ReadAheadCache {
    /// The cached queries with their rows, newest first.
    entries: VecDeque<CachedQuery>,
}

/// One query's rows in the read-ahead cache, with all that must be equal for them to be used again.
struct CachedQuery {
    /// The query's SQL text.
    sql: String,
    /// The values of the query's parameters, each with its name.
    arguments: Vec<(String, ParameterValue)>,
    /// The state of the database from which the rows were read.
    database_version: DataVersion,
    /// The rows of the page that was sent, and those that were read after it.
    rows: RowBuffer,
}

impl CachedQuery {
    /// Whether this cache entry is for the given query, with the same arguments.
    fn is_for_query(&self, query: &AdmittedQuery, arguments: &[(String, ParameterValue)]) -> bool {
        self.sql == query.text() && self.arguments == arguments
    }
}

impl ReadAheadCache {
    /// Removes the cached rows that were read from any state of a database but `current`. If the
    /// current state cannot be identified, all rows are removed.
    pub(super) fn remove_other_versions(&mut self, current: Option<&DataVersion>) {
        self.entries.retain(|entry| current == Some(&entry.database_version));
    }

    /// The cached rows of a query with these arguments, if there are any.
    pub(super) fn rows_of_query(
        &self,
        query: &AdmittedQuery,
        arguments: &[(String, ParameterValue)],
    ) -> Option<&RowBuffer> {
        let entry = self.entries.iter().find(|entry| entry.is_for_query(query, arguments))?;
        Some(&entry.rows)
    }

    /// Removes the cached rows of a query with these arguments, if there are any.
    pub(super) fn remove_query(
        &mut self,
        query: &AdmittedQuery,
        arguments: &[(String, ParameterValue)],
    ) {
        self.entries.retain(|entry| !entry.is_for_query(query, arguments));
    }

    /// Caches a query's rows. If the cache is full, the oldest query's rows are removed.
    pub(super) fn insert_rows(
        &mut self,
        query: &AdmittedQuery,
        arguments: &[(String, ParameterValue)],
        database_version: DataVersion,
        rows: RowBuffer,
    ) {
        self.entries.truncate(MAX_CACHED_QUERIES - 1);
        self.entries.push_front(CachedQuery {
            sql: query.text().into(),
            arguments: arguments.into(),
            database_version,
            rows,
        });
    }
}
