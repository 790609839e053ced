//! `query --all`: every row of one snapshot, sent as it is read.

use std::time::{Duration, Instant};

use rusqlite::StatementStatus;
use shop_sql_ipc::argument::Argument;
use shop_sql_messages::{
    call::{Answer, MAX_PART_BYTES, Reply},
    csv::{FORMULAS_ESCAPED, HAS_EMPTY_LINES},
    failure::Code,
    json::to_json,
    streaming::{Part, RowFormat, Streamed},
};
use shop_sql_sqlite::{connection::bind, error::Result};
use shop_sql_syntax::admission::OneQuery;

use crate::{
    advice::{checks::Ran, diagnose, prepare},
    job::Job,
    reply::{
        cells::{INTEGER_AS_TEXT, INVISIBLE},
        pipe,
        row_text::RowText,
    },
};

/// Leaves room in a part for the row that passes it.
const SEND_AT_BYTES: usize = MAX_PART_BYTES * 3 / 4;
/// Slow rows are sent this often, since the front takes each part for progress.
const SEND_EVERY: Duration = Duration::from_millis(50);

/// `has_sent` outlives an attempt: the reader starts another when the files changed under one.
pub fn send(
    job: &Job,
    query: &OneQuery,
    arguments: &[(String, Argument)],
    format: RowFormat,
    has_sent: &mut bool,
) -> Result<Answer> {
    if *has_sent {
        let message = "The database's files changed during the read, and the rest would not match what is written.";
        let hint = "Run it again, or on a copy made with sqlite3's .backup.";
        return Err(Code::DatabaseUnavailable.because(message).hint(hint).into());
    }
    let mut statement = prepare(job.agent, query)?;
    bind(&mut statement, arguments)?;
    job.report_reads_of(query)?;
    let mut text = RowText::new(format, &statement.column_names().collect::<Vec<_>>());
    let mut cursor = statement.raw_query();
    let (mut rows_sent, mut last_sent) = (0, Instant::now());
    loop {
        let row = cursor.next().map_err(|error| diagnose(job.agent, error, query))?;
        match row {
            Some(row) => text.add(row),
            None => text.end(),
        }
        if row.is_none() || text.bytes.len() >= SEND_AT_BYTES || last_sent.elapsed() >= SEND_EVERY {
            // What is written cannot be taken back, so nothing leaves that may be torn.
            job.reading.confirm()?;
            *has_sent = true;
            send_in_parts(&text.bytes, text.rows - rows_sent)?;
            text.bytes.clear();
            (rows_sent, last_sent) = (text.rows, Instant::now());
        }
        if row.is_none() {
            break;
        }
    }
    drop(cursor);
    let instructions = u64::from(statement.get_status(StatementStatus::VmStep) as u32);
    job.warn_of_doubts(
        query.text(),
        arguments,
        Ran { instructions, is_a_miss: text.rows == 0, ..Ran::NOT },
    );
    let replaced = "Some text is not UTF-8, and has U+FFFD in place of its invalid bytes. --format csv --raw keeps them.";
    let warnings = [
        (text.losses.invalid_text, replaced),
        (text.has_escaped_formulas, FORMULAS_ESCAPED),
        (text.has_empty_lines, HAS_EMPTY_LINES),
        (text.losses.integer_as_text, INTEGER_AS_TEXT),
        (text.losses.invisible, INVISIBLE),
    ];
    let warnings = warnings
        .into_iter()
        .filter(|&(holds, _)| holds)
        .map(|(_, warning)| warning.into())
        .chain(job.warnings())
        .collect();
    Ok(Answer::new(to_json(&Streamed { warnings }), text.rows))
}

fn send_in_parts(mut rest: &[u8], rows: u64) -> Result<()> {
    while !rest.is_empty() {
        // Between characters, since the front reads each part as text for a terminal.
        let most = rest.len().min(MAX_PART_BYTES);
        let starts_a_character = |&at: &usize| rest.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let end =
            (most.saturating_sub(3).max(1)..=most).rev().find(starts_a_character).unwrap_or(most);
        let part =
            Part { bytes: rest[..end].into(), rows: if end == rest.len() { rows } else { 0 } };
        pipe::send(&Reply::Part(part))?;
        rest = &rest[end..];
    }
    Ok(())
}
