//! A table's slices: which are stale, and how their rows differ from the copy's.

use std::collections::HashSet;

use rusqlite::{Row, Statement, StatementStatus};
use shop_sql_sqlite::{
    connection::{Author, Connection, decode, encode, encode_row},
    error::Result,
    random,
};
use siphasher::sip::SipHasher13;

use super::feed::{Feed, Range};
use crate::pages::PageLog;

const FIRST_ROWS: u32 = 64;
const USUAL_ROWS: u32 = 1024;
/// A slice of long rows ends at about this many pages.
const USUAL_PAGES: usize = 64;
/// More instructions than this for each row suggest a subquery that every slice computes anew.
const USUAL_STEPS: u64 = 50;

/// What a slice is read with.
pub struct Reading<'a> {
    pub connection: &'a Connection,
    pub source: &'a PageLog,
    /// None if no rule of the table reads the copy.
    pub copy: Option<&'a PageLog>,
    /// Fails if the database has changed since the snapshot.
    pub confirm: &'a dyn Fn() -> Result<()>,
    /// The differences that wait to be written may take this much memory.
    pub max_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// The rows are in the copy already, and only their pages must be found.
    Transferred,
    /// They go straight into an empty table. If the read turns out torn, the copy is spoilt.
    Direct,
    /// The differences wait here until the read has proved sound.
    Careful,
}

#[derive(Default)]
pub struct Slice {
    /// Its last key. It starts after that of the slice before it.
    up_to: Option<Box<[u8]>>,
    /// How many rows it is cut to.
    rows: u32,
    pub is_fresh: bool,
    source_pages: Box<[u32]>,
    copy_pages: Box<[u32]>,
    /// The encoded keys of the rows to delete. Without a key, anything here stands for all rows.
    gone: Vec<u8>,
    /// The encoded rows to insert.
    came: Vec<u8>,
}

pub struct Slices {
    pub feed: Feed,
    pub all: Vec<Slice>,
    /// How many bytes of differences wait to be written.
    pub waiting: usize,
}

impl Slice {
    /// `since` is each log's moment at which this was last asked.
    pub fn note_changes(&mut self, logs: [&PageLog; 2], since: [u64; 2]) {
        self.is_fresh &= !logs[0].any_changed_since(&self.source_pages, since[0])
            && !logs[1].any_changed_since(&self.copy_pages, since[1]);
    }

    /// Runs `work`, and notes the pages that it reads.
    pub fn listen<T>(&mut self, reading: &Reading, work: impl FnOnce() -> Result<T>) -> Result<T> {
        reading.connection.empty_caches(reading.copy.is_some())?;
        reading.copy.into_iter().chain([reading.source]).for_each(PageLog::listen);
        let outcome = work();
        (self.source_pages, self.copy_pages) =
            (reading.source.heard(), reading.copy.map(PageLog::heard).unwrap_or_default());
        outcome
    }
}

impl Slices {
    pub fn new(feed: Feed) -> Self {
        Self { feed, all: vec![Slice { rows: FIRST_ROWS, ..Slice::default() }], waiting: 0 }
    }

    /// Whether a key is gone is read from rows whose pages are not noted, so that holds for one snapshot only.
    pub fn doubt_removals(&mut self) {
        if self.feed.keyed().is_some_and(|keyed| keyed.only_removes) {
            self.all.iter_mut().for_each(|slice| slice.is_fresh &= slice.gone.is_empty());
        }
    }

    /// Reads the start of the run of stale slices from `at`, which becomes a fresh slice there. False if it differs by too much.
    pub fn refresh(&mut self, at: usize, reading: &Reading, way: Way) -> Result<bool> {
        let stale = self.all[at..].iter().take_while(|slice| !slice.is_fresh).count();
        self.waiting -= self.all[at..at + stale]
            .iter()
            .map(|slice| slice.gone.len() + slice.came.len())
            .sum::<usize>();
        let (rows, up_to) = (self.all[at].rows, self.all[at + stale - 1].up_to.take());
        self.all.splice(at..at + stale, [Slice { up_to, rows, ..Slice::default() }]);
        let before = at.checked_sub(1).map(|before| &self.all[before]);
        let whole = Range {
            after: before.and_then(|before| before.up_to.as_deref()),
            up_to: self.all[at].up_to.as_deref(),
        };
        let mut fresh = Slice { rows, is_fresh: true, ..Slice::default() };
        let mut pass =
            Pass { feed: &self.feed, reading, steps: 0, gone: Vec::new(), came: Vec::new() };
        let (cut, fits) = fresh.listen(reading, || {
            let cut = pass.cut(whole, rows, way)?;
            let range = Range { up_to: cut.as_deref().or(whole.up_to), ..whole };
            let fits = way == Way::Transferred
                || pass.read(range, way, reading.max_bytes.saturating_sub(self.waiting))?;
            Ok((cut, fits))
        })?;
        if way == Way::Careful {
            (reading.confirm)()?;
        }
        (fresh.gone, fresh.came) = (pass.gone, pass.came);
        self.waiting += fresh.gone.len() + fresh.came.len();
        let next_rows = next_size(&fresh, before, pass.steps);
        fresh.up_to = cut.clone().or_else(|| self.all[at].up_to.take());
        self.all[at].rows = next_rows;
        self.all.splice(at..at + usize::from(cut.is_none()), [fresh]);
        Ok(fits)
    }

    pub fn delete_the_gone(&mut self, connection: &Connection) -> Result<()> {
        let (target, key) = (&self.feed.target, self.feed.keyed().map(|keyed| &keyed.key));
        let gone = self.all.iter_mut().map(|slice| std::mem::take(&mut slice.gone));
        match key {
            Some(key) => run_for_each(
                connection,
                &format!("DELETE FROM {target} WHERE {}", key.compared("=")),
                gone,
            )
            .map(drop),
            None if gone.flatten().next().is_some() => {
                connection.own_sql(&format!("DELETE FROM {target}"))
            }
            None => Ok(()),
        }
    }

    /// Call after every `delete_the_gone` of the table, since two rows can swap a unique value. Returns how many rows came.
    pub fn insert_the_new(&mut self, connection: &Connection) -> Result<u64> {
        let Feed { target, columns, .. } = &self.feed;
        let sql = format!(
            "INSERT INTO {target} ({}) VALUES ({})",
            columns.join(", "),
            vec!["?"; columns.len()].join(", ")
        );
        self.waiting = 0;
        run_for_each(
            connection,
            &sql,
            self.all.iter_mut().map(|slice| std::mem::take(&mut slice.came)),
        )
    }
}

/// The queries of one slice.
struct Pass<'a> {
    feed: &'a Feed,
    reading: &'a Reading<'a>,
    /// The most instructions that one of them took.
    steps: u64,
    gone: Vec<u8>,
    came: Vec<u8>,
}

impl Pass<'_> {
    /// Stops when `visit` gives false, and returns whether it never did.
    fn each_row(
        &mut self,
        sql: &str,
        range: Range,
        mut visit: impl FnMut(&Row) -> bool,
    ) -> Result<bool> {
        let mut statement = self.reading.connection.compile(Author::Server, sql)?;
        for (number, value) in
            (1..).zip(range.after.into_iter().chain(range.up_to).flat_map(decode))
        {
            statement.raw_bind_parameter(number, value)?;
        }
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            if !visit(row) {
                return Ok(false);
            }
        }
        drop(rows);
        self.steps =
            self.steps.max(u64::from(statement.get_status(StatementStatus::VmStep) as u32));
        Ok(true)
    }

    /// The key at which a slice of the range ends, unless it holds all of the range.
    fn cut(&mut self, range: Range, rows: u32, way: Way) -> Result<Option<Box<[u8]>>> {
        let (Some(sql), Some(keyed)) =
            (self.feed.cut(range, rows, way == Way::Transferred), self.feed.keyed())
        else {
            return Ok(None);
        };
        let mut keys = Vec::new();
        self.each_row(&sql, range, |row| {
            let mut key = Vec::new();
            encode_row(row, keyed.order.0.len(), &mut key);
            keys.push(key.into());
            true
        })?;
        Ok((keys.len() == 2).then(|| keys.remove(0)))
    }

    /// False if the differences take more than `max_bytes`.
    fn read(&mut self, range: Range, way: Way, max_bytes: usize) -> Result<bool> {
        let (feed, width, wanted) = (self.feed, self.feed.columns.len(), self.feed.wanted(range));
        if way == Way::Direct {
            let insert = wanted.map(|wanted| {
                format!("INSERT INTO {} ({}) {wanted}", feed.target, feed.columns.join(", "))
            });
            return insert.map_or(Ok(true), |insert| self.each_row(&insert, range, |_| true));
        }
        // Each row that the copy holds is known by a hash under a random key, and by where its own key ends in `keys`.
        let (keyed_hasher, mut bytes, mut held, mut keys) =
            (SipHasher13::new_with_key(&random::key()?), Vec::new(), Vec::new(), Vec::new());
        let key = feed.keyed().into_iter().flat_map(|keyed| &keyed.key.0);
        let key: Vec<usize> = key
            .filter_map(|part| feed.columns.iter().position(|name| *name == part.name))
            .collect();
        let mut hash = |row: &Row| {
            bytes.clear();
            encode_row(row, width, &mut bytes);
            keyed_hasher.hash(&bytes)
        };
        let mut fits = self.unheard(wanted.is_none(), |pass| {
            pass.each_row(&feed.held(range), range, |row| {
                key.iter().for_each(|&at| encode(row.get_ref_unwrap(at), &mut keys));
                held.push((hash(row), keys.len()));
                keys.len() + 40 * held.len() <= max_bytes
            })
        })?;
        let mut unwanted: HashSet<u64> =
            held.iter().filter(|_| !key.is_empty()).map(|&(hash, _)| hash).collect();
        let (mut came, mut in_order, mut is_same) = (Vec::new(), held.iter(), true);
        if let Some(wanted) = wanted.filter(|_| fits) {
            fits = self.each_row(&wanted, range, |row| {
                let hash = hash(row);
                is_same &= in_order.next().is_some_and(|&(own, _)| own == hash);
                if !unwanted.remove(&hash) {
                    encode_row(row, width, &mut came);
                }
                came.len() <= max_bytes
            })?;
        }
        let starts = [0].into_iter().chain(held.iter().map(|&(_, end)| end));
        for (start, &(_, end)) in starts.zip(&held).filter(|(_, (hash, _))| unwanted.contains(hash))
        {
            self.gone.extend(&keys[start..end]);
        }
        if !key.is_empty() || !is_same || in_order.next().is_some() {
            self.gone.extend(key.is_empty().then_some(0));
            self.came = came;
        }
        Ok(fits)
    }

    /// What the copy holds is no input of a slice. Nor are the rows that a remover looks up: their own slices see to those.
    fn unheard<T>(
        &mut self,
        of_source_too: bool,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let reading = self.reading;
        let logs: Vec<&PageLog> =
            reading.copy.into_iter().chain(of_source_too.then_some(reading.source)).collect();
        logs.iter().for_each(|log| log.set_deaf(true));
        let outcome = work(self);
        logs.iter().for_each(|log| log.set_deaf(false));
        outcome
    }
}

/// How many rows the slice after `slice` is cut to.
fn next_size(slice: &Slice, before: Option<&Slice>, steps: u64) -> u32 {
    let shared = |own: &[u32], other: &[u32]| {
        own.iter().filter(|page| other.binary_search(page).is_ok()).count()
    };
    let (of_source, of_copy) = before.map_or((0, 0), |before| {
        (
            shared(&slice.source_pages, &before.source_pages),
            shared(&slice.copy_pages, &before.copy_pages),
        )
    });
    let (repeated, new) = (of_source + of_copy, slice.source_pages.len() - of_source);
    match slice.rows {
        rows if steps > USUAL_STEPS * u64::from(rows) && new < repeated.max(USUAL_PAGES) => {
            rows.saturating_mul(4)
        }
        rows if new > 4 * repeated.max(USUAL_PAGES) => rows.div_ceil(2),
        rows if new < USUAL_PAGES && rows < USUAL_ROWS => rows * 2,
        rows => rows,
    }
}

/// Runs `sql` once for each set of encoded values, and returns how often.
fn run_for_each(
    connection: &Connection,
    sql: &str,
    lists: impl Iterator<Item = Vec<u8>>,
) -> Result<u64> {
    let (mut statement, mut runs): (Option<Statement>, u64) = (None, 0);
    for list in lists.filter(|list| !list.is_empty()) {
        let statement = match &mut statement {
            Some(statement) => statement,
            none => none.insert(connection.compile(Author::Server, sql)?),
        };
        let width = statement.parameter_count();
        for (at, value) in decode(&list).enumerate() {
            statement.raw_bind_parameter(at % width + 1, value)?;
            if at % width + 1 == width {
                statement.raw_execute()?;
                runs += 1;
            }
        }
    }
    Ok(runs)
}
