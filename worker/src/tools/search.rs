//! `search_values`: where a text occurs inside stored values, whatever its letter case and accents.

use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use shop_sql_engine::{
    allowance,
    catalog::Kind,
    error::{Error, Result},
    functions::text::fold,
};
use shop_sql_hiding::Table;
use shop_sql_syntax::{names::quote, token::tokens};
use shop_sql_wire::{
    call::{Answer, PageEnd},
    failure::Code,
    json::to_json,
    replies::{Cell, Match, Matches},
};

use super::{listing::why_not, table_argument};
use crate::{
    advice::samples::all_rows_of,
    job::Job,
    reply::{
        cells::short_cell,
        fitting::{largest_fit, nothing_fits},
    },
};

const TIME: Duration = Duration::from_secs(5);
const MAX_VALUES: usize = 5;
const CONTEXT_CHARS: usize = 40;
const MAX_TEXT_BYTES: usize = 1000;
/// An offset is a table's number times this, plus the rows of it that have been searched.
const ROWS_PER_TABLE: u64 = 10_000_000_000;

struct Needle {
    folded: String,
    /// A needle that is a number is looked for in numbers too.
    is_number: bool,
}

pub fn values(job: &Job, text: &str, only: Option<&str>, offset: u64) -> Result<Answer> {
    let needle = Needle { folded: fold(text), is_number: text.parse::<f64>().is_ok_and(f64::is_finite) };
    if needle.folded.is_empty() || text.len() > MAX_TEXT_BYTES {
        return Err(Code::InvalidArgument
            .because(format!("text must hold 1 to {MAX_TEXT_BYTES} bytes."))
            .into());
    }
    let tables: Vec<&Table> = match only {
        Some(name) => vec![table_argument::table(job, name)?],
        None => job.agent.tables().filter(|table| holds_its_own_text(job, table)).collect(),
    };
    let ends = Instant::now() + TIME.min(job.deadline.time_left() / 3);
    let render = |matches: &[Match], next_offset: Option<u64>, values: usize| {
        let fewer = |found: &Match| Match {
            values: found.values.iter().take(values).cloned().collect(),
            ..found.clone()
        };
        to_json(&Matches {
            matches: matches.iter().map(fewer).collect(),
            complete: next_offset.is_none(),
            next_offset,
        })
    };
    if !offset.is_multiple_of(ROWS_PER_TABLE)
        && job.request.earlier_page.is_some_and(|earlier| earlier.digest != job.reading.fingerprint())
    {
        job.warn(
            "The database changed since this search's last page, so rows may be counted twice or missed."
                .into(),
        );
    }
    let (mut matches, mut next, mut skipped_a_blob) = (Vec::new(), None, false);
    let first = (offset / ROWS_PER_TABLE) as usize;
    for (number, table) in tables.iter().enumerate().skip(first) {
        let start = number as u64 * ROWS_PER_TABLE;
        if number > first && Instant::now() >= ends {
            next = Some(start);
            break;
        }
        job.report_reads(|| vec![table.name.clone()])?;
        let earlier = matches.len();
        let mut scan = Scan {
            rows: offset.saturating_sub(start),
            is_done: false,
            skipped_a_blob: false,
            matches: Vec::new(),
        };
        if let Some(cause) = why_not(job, table, scan.run(job, table, &needle, ends))? {
            job.warn(format!("{} could not be searched to its end: {cause}", job.full_name(&table.name)));
            scan.is_done = true;
        }
        skipped_a_blob |= scan.skipped_a_blob;
        matches.extend(scan.matches.into_iter().filter(|found| found.rows > 0));
        if earlier > 0 && render(&matches, Some(u64::MAX), MAX_VALUES).len() > job.budget() {
            matches.truncate(earlier);
            next = Some(start);
            break;
        }
        if !scan.is_done {
            next = Some(start + scan.rows);
            break;
        }
    }
    if matches.is_empty() && skipped_a_blob {
        job.warn("BLOBs were not searched. If they hold compressed text, uncompress() reads it.".into());
    }
    let end = next.map(|offset| PageEnd { offset, digest: job.reading.fingerprint(), clock: Duration::ZERO });
    let fitted = largest_fit(0..=MAX_VALUES, job.budget(), |values| render(&matches, next, values));
    fitted
        .map(|answer| Answer { rows: matches.len() as u64, end, ..answer })
        .ok_or_else(|| nothing_fits("table's matches", job.budget()))
}

/// A stored view, and a full-text table over another's content, would only repeat what is found there.
fn holds_its_own_text(job: &Job, table: &Table) -> bool {
    let has_content_option = |sql: String| {
        tokens(&sql).zip(tokens(&sql).skip(1)).any(|(word, next)| word.is("content") && next.is("="))
    };
    match &table.kind {
        Kind::View => job.policy.views.contains_key(&table.name),
        Kind::Virtual(module) if ["fts3", "fts4", "fts5"].contains(&module.as_str()) => {
            !job.agent.statement(table).ok().flatten().is_some_and(has_content_option)
        }
        kind => *kind == Kind::Table,
    }
}

struct Scan {
    /// How many have been searched, by this call and earlier ones.
    rows: u64,
    is_done: bool,
    skipped_a_blob: bool,
    /// One for each column.
    matches: Vec<Match>,
}

impl Scan {
    fn run(&mut self, job: &Job, table: &Table, needle: &Needle, ends: Instant) -> Result<()> {
        let mut columns = job.agent.columns(table)?;
        columns.retain(|column| !column.generated);
        let names: Vec<String> = columns.iter().map(|column| quote(&column.name)).collect();
        // No BLOB is searched, so none is read.
        let values: Vec<String> = names
            .iter()
            .map(|name| format!("CASE WHEN typeof({name}) <> 'blob' THEN {name} ELSE x'' END"))
            .collect();
        let sql = format!(
            "SELECT {} FROM {} LIMIT -1 OFFSET {}",
            values.join(", "),
            all_rows_of(&quote(&table.name), &columns),
            self.rows
        );
        let none_yet = |name: String| Match {
            table: table.name.clone(),
            database: job.database().map(Into::into),
            column: name,
            rows: 0,
            values: Vec::new(),
        };
        self.matches = columns.into_iter().map(|column| none_yet(column.name)).collect();
        let mut statement = job.agent.prepare(&sql)?;
        let mut cursor = statement.raw_query();
        // Whatever it took to reach the first row, the call then searches for a while, so paging always ends.
        let Some(first) = cursor.next()? else {
            self.is_done = true;
            return Ok(());
        };
        self.add(first, needle)?;
        let time =
            ends.saturating_duration_since(Instant::now()).max(job.deadline.time_left() / 10).min(TIME);
        let outcome = allowance::within(time, || {
            while let Some(row) = cursor.next()? {
                self.add(row, needle)?;
            }
            self.is_done = true;
            Ok(())
        });
        match outcome {
            Err(Error::AllowanceSpent) => Ok(()),
            other => other,
        }
    }

    fn add(&mut self, row: &rusqlite::Row, needle: &Needle) -> Result<()> {
        for (at, found) in self.matches.iter_mut().enumerate() {
            let value = row.get_ref(at)?;
            self.skipped_a_blob |= matches!(value, ValueRef::Blob(_));
            if needle.is_in(value) {
                found.rows += 1;
                let cell = (found.values.len() < MAX_VALUES).then(|| needle.around_its_hit(value));
                found.values.extend(cell.filter(|cell| !found.values.contains(cell)));
            }
        }
        self.rows += 1;
        Ok(())
    }
}

impl Needle {
    /// The value, or else a part of it that starts a little before the hit.
    fn around_its_hit(&self, value: ValueRef) -> Cell<'static> {
        let (Cell::CutText { bytes, .. }, ValueRef::Text(whole)) = (short_cell(value), value) else {
            return short_cell(value);
        };
        let whole = unescaped(whole).unwrap_or_else(|| String::from_utf8_lossy(whole).into_owned());
        let hit = fold(&whole).find(&self.folded).unwrap_or(0);
        // Folding changes lengths, so the hit's place in the folded text is traced back.
        let mut folded_bytes = 0;
        let before = whole.chars().take_while(|letter| {
            folded_bytes += if letter.is_ascii() { 1 } else { fold(letter.encode_utf8(&mut [0; 4])).len() };
            folded_bytes <= hit
        });
        let skipped = before.count().saturating_sub(CONTEXT_CHARS);
        let part = whole
            .chars()
            .skip(skipped)
            .take(2 * CONTEXT_CHARS + self.folded.chars().count().min(CONTEXT_CHARS));
        Cell::CutText {
            text: (skipped > 0).then_some('…').into_iter().chain(part).collect(),
            bytes,
            truncated: true,
        }
    }
    fn is_in(&self, value: ValueRef) -> bool {
        let wanted = self.folded.as_bytes();
        match value {
            ValueRef::Text(text)
                if unescaped(text).is_some_and(|json| fold(&json).contains(&self.folded)) =>
            {
                true
            }
            ValueRef::Text(text) if text.is_ascii() => {
                text.windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted))
            }
            ValueRef::Text(text) => fold(&String::from_utf8_lossy(text)).contains(&self.folded),
            ValueRef::Integer(integer) => self.is_number && integer.to_string().contains(&self.folded),
            ValueRef::Real(real) => self.is_number && format!("{real:?}").contains(&self.folded),
            ValueRef::Null | ValueRef::Blob(_) => false,
        }
    }
}

/// Many programs write `ü` in JSON as `\u00fc`.
fn unescaped(text: &[u8]) -> Option<String> {
    let may_be_json = matches!(text.first(), Some(b'{' | b'[' | b'"')) && text.contains(&b'\\');
    may_be_json
        .then(|| serde_json::from_slice::<serde_json::Value>(text).ok())
        .flatten()
        .map(|json| json.to_string())
}
