//! Row counts and sample rows, each given a slice of time so that no table holds up the others.

use std::{
    cell::RefCell,
    collections::HashMap,
    time::{Duration, Instant},
};

use rusqlite::Row;
use shop_sql_messages::{call::Answer, replies::Cell};
use shop_sql_rules::Table;
use shop_sql_sqlite::{
    allowance,
    catalog::Kind,
    error::{Error, Result},
    storage::watching_the_clock,
};
use shop_sql_syntax::names::quote;

use crate::{job::Job, reply::cells::short_cell};

const SAMPLE_ROWS: usize = 3;
const MAX_SLICE: Duration = Duration::from_millis(500);
/// This is enough for a small table, even after slow ones have used up the rest.
const MIN_SLICE: Duration = Duration::from_millis(3);

/// Each after the `AgentView::changes` that it holds for. None where counting was too slow.
#[derive(Default)]
struct Counts(RefCell<HashMap<String, (u64, Option<u64>)>>);

pub struct Sampler<'a> {
    job: &'a Job<'a>,
    until: Instant,
    reads_views: bool,
    skipped_a_view: bool,
}

/// Builds a reply that shows counts or samples. A view can run any expression, even one that cannot
/// be interrupted, so the reply is first offered without the data of views.
pub fn with_samples(job: &Job, build: impl Fn(&mut Sampler) -> Result<Answer>) -> Result<Answer> {
    let time = || crate::time_shares::ROW_COUNTS_AND_SAMPLES.duration_before(job.deadline);
    let mut sampler =
        Sampler { job, until: Instant::now() + time(), reads_views: false, skipped_a_view: false };
    let without_views = build(&mut sampler)?;
    if !sampler.skipped_a_view {
        return Ok(without_views);
    }
    job.offer(without_views.clone(), time() * 2)?;
    (sampler.until, sampler.reads_views) = (Instant::now() + time(), true);
    Ok(build(&mut sampler).unwrap_or(without_views))
}

impl Sampler<'_> {
    /// None where counting would be slow.
    pub fn count(&mut self, table: &Table) -> Result<Option<u64>> {
        let (agent, counts) = (self.job.agent, self.job.agent.notes::<Counts>());
        if let Some(&(_, known)) =
            counts.0.borrow().get(&table.name).filter(|(then, _)| *then == agent.changes())
        {
            return Ok(known);
        }
        let sql = format!("SELECT count(*) FROM {}", quote(&table.name));
        let had_full_slice =
            self.slice() >= MAX_SLICE / 2 && (self.reads_views || table.kind != Kind::View);
        let count = || -> Result<i64> { Ok(agent.prepare(&sql)?.query_row([], |row| row.get(0))?) };
        let (count, depends_on_time) = watching_the_clock(|| self.try_read(table, count));
        let count = count?.map(|count| count as u64);
        if !depends_on_time && (count.is_some() || had_full_slice) {
            counts.0.borrow_mut().insert(table.name.clone(), (agent.changes(), count));
        }
        Ok(count)
    }

    pub fn rows(&mut self, table: &Table) -> Result<Vec<Vec<Cell<'static>>>> {
        let agent = self.job.agent;
        let sql = format!("SELECT * FROM {} LIMIT {SAMPLE_ROWS}", quote(&table.name));
        let rows = self.try_read(table, || {
            let mut statement = agent.prepare(&sql)?;
            let width = statement.column_count();
            let cells =
                |row: &Row| (0..width).map(|column| row.get_ref(column).map(short_cell)).collect();
            Ok(statement.query_map([], cells)?.collect::<rusqlite::Result<_>>()?)
        })?;
        Ok(rows.unwrap_or_default())
    }

    fn slice(&self) -> Duration {
        (self.until.saturating_duration_since(Instant::now()) / 4).clamp(MIN_SLICE, MAX_SLICE)
    }

    fn try_read<T>(
        &mut self,
        table: &Table,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        if table.kind == Kind::View && !self.reads_views {
            self.skipped_a_view = true;
            return Ok(None);
        }
        match allowance::within(self.slice(), read) {
            Ok(value) => Ok(Some(value)),
            Err(Error::AllowanceSpent) if self.job.agent.holds_its_snapshot() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
