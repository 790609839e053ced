//! Reads tables' row counts and sample rows. Each read has a time limit of its own, so that no slow
//! table holds up the others.

use std::{cell::RefCell, collections::HashMap, time::Duration};

use shop_sql_messages::replies::ResultCell;
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{
    allowance,
    allowance::Deadline,
    catalog::ObjectKind,
    error::{Error, Result},
    storage::noting_clock_reads,
};
use shop_sql_syntax::names::quote_name;

use crate::{
    context::ToolContext,
    reply::cells::row_to_preview_cells,
    time_shares::{ONE_ROW_COUNT_OR_SAMPLE, ROW_COUNTS_AND_SAMPLES},
};

/// How many of a table's first rows are shown as its sample.
const SAMPLE_ROW_COUNT: usize = 3;
/// The least time that one row count or one sample gets. It is enough for a small table, even after
/// slow tables have used up the time for all.
const MIN_TIME_PER_READ: Duration = Duration::from_millis(3);
/// If counting a table's rows had at least this long and still ran out of time, it is not tried
/// again until the data changes.
const MIN_TIME_TO_CALL_COUNT_SLOW: Duration = Duration::from_millis(250);

/// The row counts that earlier calls have found, by the table's name.
#[derive(Default)]
struct RowCountCache(RefCell<HashMap<String, CachedRowCount>>);

/// The outcome of counting a table's rows, kept for as long as the data does not change.
#[derive(Clone, Copy)]
struct CachedRowCount {
    /// The database's change counter, `AgentVisibleDatabase::changes`, at the time when the rows were counted.
    changes_when_counted: u64,
    /// The number of the table's rows, or `None` if counting them was too slow.
    row_count: Option<u64>,
}

/// Reads tables' row counts and sample rows for one reply, and gives up on those that are slow.
pub struct CountAndSampleReader<'a> {
    /// The context of the call for which the tables are read.
    context: &'a ToolContext<'a>,
    /// When the time for all the reply's counts and samples runs out.
    deadline: Deadline,
    /// Whether views are read too. If not, a view gets no count and no sample.
    reads_views: bool,
    /// Whether a view's count or sample was asked for while views were not being read.
    has_skipped_a_view: bool,
}

/// Builds a reply that shows row counts or sample rows, by calling `build_reply` once or twice.
///
/// A view can run any expression, even one that cannot be interrupted. So the reply is first built
/// without reading any view. If it lacks a view's data, it is given to `send_provisional`, with the
/// time for which the front should wait for a better one, and is then built again with the views.
pub fn build_with_counts_and_samples<T: Clone>(
    context: &ToolContext,
    mut build_reply: impl FnMut(&mut CountAndSampleReader) -> Result<T>,
    send_provisional: impl FnOnce(T, Duration) -> Result<()>,
) -> Result<T> {
    let mut reader = CountAndSampleReader {
        context,
        deadline: ROW_COUNTS_AND_SAMPLES.deadline_before(context.deadline),
        reads_views: false,
        has_skipped_a_view: false,
    };
    let without_views = build_reply(&mut reader)?;
    if !reader.has_skipped_a_view {
        return Ok(without_views);
    }
    let patience = ROW_COUNTS_AND_SAMPLES.duration_before(context.deadline) * 2;
    send_provisional(without_views.clone(), patience)?;
    reader.deadline = ROW_COUNTS_AND_SAMPLES.deadline_before(context.deadline);
    reader.reads_views = true;
    Ok(build_reply(&mut reader).unwrap_or(without_views))
}

impl CountAndSampleReader<'_> {
    /// The number of a table's visible rows, or `None` if counting them would be slow.
    pub fn count_rows(&mut self, table: &VisibleTable) -> Result<Option<u64>> {
        let view = self.context.agent_view;
        let cache = view.tool_cache::<RowCountCache>();
        let cached = cache.0.borrow().get(&table.name).copied();
        if let Some(cached) = cached
            && cached.changes_when_counted == view.data_change_count()
        {
            return Ok(cached.row_count);
        }

        let gets_fair_try =
            self.time_for_one_read() >= MIN_TIME_TO_CALL_COUNT_SLOW && !self.skips_table(table);
        let sql = format!("SELECT count(*) FROM {}", quote_name(&table.name));
        let count =
            || -> Result<i64> { Ok(view.compile_for_tool(&sql)?.query_row([], |row| row.get(0))?) };
        let (outcome, depends_on_time) = noting_clock_reads(|| self.read_if_quick(table, count));
        let row_count = outcome?.map(|count| count as u64);
        if !depends_on_time && (row_count.is_some() || gets_fair_try) {
            let cached =
                CachedRowCount { changes_when_counted: view.data_change_count(), row_count };
            cache.0.borrow_mut().insert(table.name.clone(), cached);
        }
        Ok(row_count)
    }

    /// The first few visible rows of a table, with long values shortened. There are none if reading
    /// them would be slow.
    pub fn sample_rows(&mut self, table: &VisibleTable) -> Result<Vec<Vec<ResultCell<'static>>>> {
        let view = self.context.agent_view;
        let sql = format!("SELECT * FROM {} LIMIT {SAMPLE_ROW_COUNT}", quote_name(&table.name));
        let rows = self.read_if_quick(table, || {
            let mut statement = view.compile_for_tool(&sql)?;
            Ok(statement.query_map([], row_to_preview_cells)?.collect::<rusqlite::Result<_>>()?)
        })?;
        Ok(rows.unwrap_or_default())
    }

    /// How long the next row count or sample may take.
    fn time_for_one_read(&self) -> Duration {
        ONE_ROW_COUNT_OR_SAMPLE.duration_before(self.deadline).max(MIN_TIME_PER_READ)
    }

    /// Whether a table is left unread, because it is a view and views are not being read yet.
    fn skips_table(&self, table: &VisibleTable) -> bool {
        table.kind == ObjectKind::View && !self.reads_views
    }

    /// Runs `read` on a table under a time limit. Returns `None` if the time runs out, or if the
    /// table is a view and views are not being read yet.
    fn read_if_quick<T>(
        &mut self,
        table: &VisibleTable,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        if self.skips_table(table) {
            self.has_skipped_a_view = true;
            return Ok(None);
        }
        let outcome = allowance::run_with_time_limit(self.time_for_one_read(), read);
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(Error::AllowanceSpent) if self.context.agent_view.is_in_transaction() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
