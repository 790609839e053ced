//! A run of result rows, each encoded once, and the pages cut from it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use rusqlite::{Row, types::ValueRef};
use shop_sql_messages::{
    call::{Answer, PageEnd},
    failure::Code,
    invisible,
    json::{to_json, write_json},
    replies::{Cell, CompatSummary, PageSummary},
};
use shop_sql_sqlite::error::Result;

use crate::{
    job::Job,
    reply::{
        cells::{INTEGER_AS_TEXT, INVISIBLE, Losses, cell},
        fitting::{fullest_page, largest_fit},
    },
    settings::Settings,
};

pub struct Rows {
    columns_json: String,
    width: usize,
    /// The number in the whole result of the first row kept.
    first: u64,
    /// Each row's JSON, followed by a comma.
    json: Vec<u8>,
    /// Where each row ends in `json`.
    ends: Vec<(usize, Losses)>,
    /// Of all the result's rows before the first that is kept, and then up to each that is.
    digests: Vec<u64>,
    hasher: DefaultHasher,
    clock: Duration,
    /// The first row's value, if it could turn out to be the result's only cell.
    lone: Option<LoneCell>,
    /// How many rows the query has produced.
    pub seen: u64,
    /// Whether those are all of them.
    pub finished: bool,
}

struct LoneCell {
    /// More than any reply can hold, or else the whole value.
    start: Vec<u8>,
    bytes: usize,
    is_text: bool,
}

impl Rows {
    pub fn new(columns: &[&str], first: u64, clock: Duration) -> Self {
        let hasher = DefaultHasher::new();
        Self {
            columns_json: to_json(&columns),
            width: columns.len(),
            first,
            json: Vec::new(),
            ends: Vec::new(),
            digests: vec![hasher.finish()],
            hasher,
            clock,
            lone: None,
            seen: 0,
            finished: false,
        }
    }

    pub fn kept(&self) -> usize {
        self.ends.len()
    }

    pub fn kept_bytes(&self) -> usize {
        self.json.len()
    }

    /// For a row before the first that is kept.
    pub fn skip(&mut self, row: &Row) {
        self.digests[0] = self.digest_with(row);
    }

    fn digest_with(&mut self, row: &Row) -> u64 {
        for column in 0..self.width {
            match row.get_ref_unwrap(column) {
                ValueRef::Null => self.hasher.write_u8(0),
                ValueRef::Integer(integer) => (1_u8, integer).hash(&mut self.hasher),
                ValueRef::Real(real) => (2_u8, real.to_bits()).hash(&mut self.hasher),
                ValueRef::Text(bytes) => (3_u8, bytes).hash(&mut self.hasher),
                ValueRef::Blob(bytes) => (4_u8, bytes).hash(&mut self.hasher),
            }
        }
        self.hasher.finish()
    }

    /// Whether the rows before `earlier.offset` are the ones that were sent. The rows that are kept must cover that offset.
    pub fn go_on_from(&self, earlier: PageEnd) -> bool {
        self.seen >= earlier.offset
            && self.digests.get((earlier.offset - self.first) as usize) == Some(&earlier.digest)
    }

    pub fn keep(&mut self, row: &Row, settings: &Settings) -> rusqlite::Result<()> {
        let limits = &settings.policy.limits;
        let mut losses = Losses::default();
        // Drops what an earlier row left behind when it failed halfway.
        self.json.truncate(self.start_of(self.kept()));
        for column in 0..self.width {
            self.json.push(if column == 0 { b'[' } else { b',' });
            let cell = cell(row.get_ref(column)?, limits.max_cell_bytes, &mut losses);
            write_json(&mut self.json, &cell);
        }
        self.json.extend_from_slice(b"],");
        self.ends.push((self.json.len(), losses));
        let digest = self.digest_with(row);
        self.digests.push(digest);
        if (self.width, self.first, self.kept()) == (1, 0, 1)
            && let value @ (ValueRef::Text(bytes) | ValueRef::Blob(bytes)) = row.get_ref(0)?
        {
            let start = bytes[..bytes.len().min(limits.max_reply_bytes + 1)].to_vec();
            self.lone = Some(LoneCell {
                start,
                bytes: bytes.len(),
                is_text: matches!(value, ValueRef::Text(_)),
            });
        }
        Ok(())
    }

    /// No row, or one with nothing but zeros and NULLs.
    pub fn looks_like_a_miss(&self) -> bool {
        self.seen <= 1 && self.json.iter().all(|byte| b"[],0.nul".contains(byte))
    }

    pub fn may_have_null(&self) -> bool {
        self.json.windows(4).any(|word| word == b"null")
    }

    /// Whether `page` can give this page as a new run of the query would.
    pub fn covers(&self, offset: u64, limit: usize) -> bool {
        let (wanted_end, kept_end) =
            (offset.saturating_add(limit as u64), self.first + self.kept() as u64);
        let ends_inside = wanted_end <= kept_end && (self.finished || wanted_end < self.seen);
        self.first <= offset && (ends_inside || self.finished && kept_end >= self.seen)
    }

    pub fn page(&self, offset: u64, limit: usize, job: &Job) -> Result<Answer> {
        let budget = job.budget();
        let from = (offset - self.first).min(self.kept() as u64) as usize;
        let available = limit.min(self.kept() - from);
        let wanted = if self.finished {
            self.seen.saturating_sub(offset).min(limit as u64) as usize
        } else {
            limit
        };
        let page = |rows_json: &str, count: usize, losses: Losses| {
            let summary = self.summary(
                offset,
                if count < wanted { count } else { limit },
                count,
                count < wanted,
                losses,
                job,
            );
            format!(r#"{{"columns":{},"rows":[{rows_json}],{}"#, self.columns_json, &summary[1..])
        };
        let fitted = match &self.lone {
            Some(lone) if self.finished && self.seen == 1 => {
                largest_fit(1..=budget, budget, |max_bytes| {
                    let mut losses = Losses::default();
                    page(&to_json(&[lone.cell(max_bytes, &mut losses)]), 1, losses)
                })
                .map(|answer| Answer { rows: 1, ..answer })
            }
            _ => {
                let start = self.start_of(from);
                let at_most = self.ends[from..from + available]
                    .partition_point(|&(end, _)| end - start <= budget);
                fullest_page(at_most.max(available.min(1)), budget, |count| {
                    let losses = self.ends[from..from + count].iter().fold(
                        Losses::default(),
                        |all, (_, one)| Losses {
                            cut: all.cut | one.cut,
                            invalid_text: all.invalid_text | one.invalid_text,
                            integer_as_text: all.integer_as_text | one.integer_as_text,
                            invisible: all.invisible | one.invisible,
                        },
                    );
                    let json = str::from_utf8(&self.json[start..self.start_of(from + count)])
                        .expect("JSON is UTF-8");
                    page(json.trim_end_matches(','), count, losses)
                })
            }
        };
        let end = |rows: u64| PageEnd {
            offset: offset + rows,
            digest: self.digests[from + rows as usize],
            clock: self.clock,
        };
        // An empty page ends where it starts, and says nothing of the rows before it.
        fitted
            .map(|answer| Answer { end: (answer.rows > 0).then(|| end(answer.rows)), ..answer })
            .ok_or_else(|| {
                let message = format!(
                    "Not even one row fits the reply limit of {budget} bytes (at offset {offset})."
                );
                Code::ResourceLimit
                    .because(message)
                    .hint("Select fewer columns, or shorten them with substr().")
                    .into()
            })
    }

    fn start_of(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |previous| self.ends[previous].0)
    }

    fn summary(
        &self,
        offset: u64,
        limit: usize,
        count: usize,
        shortened: bool,
        losses: Losses,
        job: &Job,
    ) -> String {
        let warnings = [
            (
                shortened,
                "The page was shortened to fit the reply size limit; continue at offset + limit.",
            ),
            (
                losses.cut,
                "Long values were truncated; read the rest with substr(column, start, length).",
            ),
            (
                losses.invalid_text,
                "Some text is not UTF-8 and shows U+FFFD; CAST(column AS BLOB) gives its bytes.",
            ),
            (losses.integer_as_text, INTEGER_AS_TEXT),
            (losses.invisible || invisible::is_in(&self.columns_json), INVISIBLE),
        ];
        let warnings = warnings
            .into_iter()
            .filter(|&(applies, _)| applies)
            .map(|(_, text)| text.into())
            .chain(job.warnings())
            .collect();
        let end = offset + count as u64;
        let has_more = !self.finished || end < self.seen;
        if job.settings.compat {
            return to_json(&CompatSummary {
                row_count: count,
                limit,
                offset,
                truncated: has_more,
                total_matching_rows: self.seen,
                warnings,
            });
        }
        to_json(&PageSummary {
            returned_rows: count,
            limit,
            offset,
            has_more,
            next_offset: has_more.then_some(end),
            total_rows: self.finished.then_some(self.seen),
            warnings,
        })
    }
}

impl LoneCell {
    fn cell(&self, max_bytes: usize, losses: &mut Losses) -> Cell<'_> {
        let value =
            if self.is_text { ValueRef::Text(&self.start) } else { ValueRef::Blob(&self.start) };
        let mut cell = cell(value, max_bytes, losses);
        if let Cell::CutText { bytes, .. } | Cell::Blob { bytes, .. } = &mut cell {
            *bytes = self.bytes;
        }
        cell
    }
}
