//! The command `query --all` and the tool `export_query`: every row of a query on one snapshot,
//! sent while it is being read.

use std::time::{Duration, Instant};

use rusqlite::Statement;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::{
    call::{CallAnswer, CallReply, MAX_OUTPUT_CHUNK_BYTES},
    csv::{EMPTY_LINES_NOTICE, FORMULAS_ESCAPED_NOTICE},
    failure::FailureCode,
    json::to_json,
    streaming::{INVALID_UTF8_WARNING, OutputChunk, RowFormat, StreamEndReply},
};
use shop_sql_plans::{Demand, instructions_executed};
use shop_sql_sqlite::{
    connection::bind_named_arguments, error::Result, storage::with_clock_stopped_at,
    system::since_epoch,
};
use shop_sql_syntax::admission::AdmittedQuery;

use crate::{
    advice::{
        checks::QueryOutcome, diagnose_sql_error, prepare_with_hints,
        quicker_plans::PlannableDatabase,
    },
    context::ToolContext,
    reply::{
        cells::{INTEGER_AS_TEXT_WARNING, INVISIBLE_TEXT_WARNING},
        character_boundary_at_or_before, pipe,
        row_text::RowTextWriter,
    },
};

/// Buffered rows are sent once they reach this many bytes. It is less than one message holds, to
/// leave room for the row that crosses the threshold.
const SEND_THRESHOLD_BYTES: usize = MAX_OUTPUT_CHUNK_BYTES * 3 / 4;
/// Rows that come slowly are sent after this time, since the front takes each message as a sign
/// that the query is making progress.
const SEND_INTERVAL: Duration = Duration::from_millis(50);

/// Sends the front all the rows of a query as they are read, and then answers with the warnings.
///
/// A reader calls this function again if the database's files changed during the read. Rows that
/// were sent cannot be taken back, so `has_sent_rows` is kept between the calls, and a second call
/// fails if it is set.
pub fn stream_all_rows(
    context: &ToolContext,
    query: &AdmittedQuery,
    arguments: &[(String, ParameterValue)],
    format: RowFormat,
    has_sent_rows: &mut bool,
) -> Result<CallAnswer> {
    if *has_sent_rows {
        let message = "The database's files changed during the read, and the rest would not match \
                       what is written.";
        let hint = "Run it again, or on a copy made with sqlite3's .backup.";
        return Err(FailureCode::DatabaseUnavailable.with_message(message).with_hint(hint).into());
    }
    // Every row, and each statement of a plan, must see the same present.
    with_clock_stopped_at(Some(since_epoch()), || {
        stream_by_quickest_plan(context, query, arguments, format, has_sent_rows)
    })
}

/// Does the work of `stream_all_rows` by a quicker plan if there is one, and otherwise as written.
fn stream_by_quickest_plan(
    context: &ToolContext,
    query: &AdmittedQuery,
    arguments: &[(String, ParameterValue)],
    format: RowFormat,
    has_sent_rows: &mut bool,
) -> Result<CallAnswer> {
    let mut statement = prepare_with_hints(context.agent_view, query)?;
    bind_named_arguments(&mut statement, arguments)?;
    context.report_tables_read_by(query)?;

    let names: Vec<String> = statement.column_names().map(String::from).collect();
    let column_names: Vec<&str> = names.iter().map(String::as_str).collect();
    let database = PlannableDatabase(context.table_finder());
    let mut by_plan = None;
    if let Some(mut plan) =
        database.prepare(query.text(), arguments, &mut statement, Demand::AllRows)
    {
        let writer = RowTextWriter::new(format, &column_names);
        match send_rows(context, query, &mut plan.statement, writer, has_sent_rows) {
            Ok(writer) => {
                by_plan = Some((
                    writer,
                    plan.instructions_executed + instructions_executed(&plan.statement),
                ));
            }
            // Rows that were sent cannot be taken back, so the query cannot start again.
            Err(error) if *has_sent_rows => return Err(error),
            Err(_) => {}
        }
    }
    let (writer, instructions) = match by_plan {
        Some(sent) => sent,
        None => {
            database.check_read_survived()?;
            let writer = RowTextWriter::new(format, &column_names);
            let writer = send_rows(context, query, &mut statement, writer, has_sent_rows)?;
            (writer, instructions_executed(&statement))
        }
    };

    let ran = QueryOutcome {
        sqlite_vm_steps: instructions,
        found_nothing: writer.row_count == 0,
        ..QueryOutcome::NOT_RUN
    };
    context.warn_of_query_mistakes(query.text(), arguments, ran);
    let mut warnings = warnings_about_written_rows(&writer);
    warnings.extend(context.warnings());
    Ok(CallAnswer::new(to_json(&StreamEndReply { warnings }), writer.row_count))
}

/// Runs a statement to its end, and sends its rows to the front as `writer` writes them.
fn send_rows(
    context: &ToolContext,
    query: &AdmittedQuery,
    statement: &mut Statement,
    mut writer: RowTextWriter,
    has_sent_rows: &mut bool,
) -> Result<RowTextWriter> {
    let mut cursor = statement.raw_query();
    let mut sent_row_count = 0;
    let mut last_sent_at = Instant::now();
    let mut reached_end = false;
    while !reached_end {
        let next_row =
            cursor.next().map_err(|error| diagnose_sql_error(context.agent_view, error, query))?;
        match next_row {
            Some(row) => writer.write_row(row),
            None => {
                writer.write_footer();
                reached_end = true;
            }
        }
        if reached_end
            || writer.buffer.len() >= SEND_THRESHOLD_BYTES
            || last_sent_at.elapsed() >= SEND_INTERVAL
        {
            // What is sent cannot be taken back, so it must first be proved to come from one
            // committed state of the database.
            context.current_read.confirm()?;
            *has_sent_rows = true;
            send_text_in_parts(&writer.buffer, writer.row_count - sent_row_count)?;
            writer.buffer.clear();
            sent_row_count = writer.row_count;
            last_sent_at = Instant::now();
        }
    }
    Ok(writer)
}

/// The warnings about the ways in which the written rows differ from the stored values, or could
/// mislead a reader.
fn warnings_about_written_rows(writer: &RowTextWriter) -> Vec<String> {
    let mut warnings = Vec::new();
    if writer.cell_warnings.has_invalid_utf8 {
        warnings.push(INVALID_UTF8_WARNING.into());
    }
    if writer.has_escaped_formulas {
        warnings.push(FORMULAS_ESCAPED_NOTICE.into());
    }
    if writer.has_empty_lines {
        warnings.push(EMPTY_LINES_NOTICE.into());
    }
    if writer.cell_warnings.has_integer_as_text {
        warnings.push(INTEGER_AS_TEXT_WARNING.into());
    }
    if writer.cell_warnings.has_invisible_text {
        warnings.push(INVISIBLE_TEXT_WARNING.into());
    }
    warnings
}

/// Sends the text of `row_count` rows to the front, in as many messages as it needs. The last
/// message carries the count.
fn send_text_in_parts(text: &[u8], row_count: u64) -> Result<()> {
    let mut rest = text;
    while !rest.is_empty() {
        // No character is split, since the front reads each part as text for a terminal.
        let end = character_boundary_at_or_before(rest, rest.len().min(MAX_OUTPUT_CHUNK_BYTES));
        let (part, after_part) = rest.split_at(end);
        let rows = if after_part.is_empty() { row_count } else { 0 };
        pipe::send_to_front(&CallReply::OutputChunk(OutputChunk {
            bytes: part.into(),
            completed_rows: rows,
        }))?;
        rest = after_part;
    }
    Ok(())
}
