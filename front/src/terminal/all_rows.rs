//! The command `query --all`, which prints a query's rows as the worker streams them.
//!
//! The worker has already formatted the rows, but it is not trusted to have escaped control
//! characters. So the front escapes whatever goes to a terminal.

use std::{future::pending, io, mem, sync::Mutex};

use shop_sql_config::Tool;
use shop_sql_flags::{OutputFormat, PageFlags};
use shop_sql_messages::{
    replies::ResultCell,
    streaming::{OutputChunk, RowFormat, StreamEndReply},
};

use super::{
    cells::{add_rows_to_text_table, rows_as_text_table},
    query_arguments::query_database_arguments,
    tool_calls::reply_json_or_error_text,
    wording::reword_for_person,
};
use crate::{
    calls::{CallDispatcher, RowStream, parse_reply_json},
    output::{
        CommandResult, EXIT_SUCCESS,
        inert::{escape_json_for_terminal, escape_lines_for_terminal},
        screen::CommandOutput,
        table::TextTable,
    },
};

/// The most bytes of one streamed row that are held in memory while the rest of that row is
/// awaited. A text table can print only whole rows.
const MAX_TABLE_ROW_BYTES: usize = 256 << 20;

/// Runs the command `query --all`, and writes every row of `sql` to stdout as it arrives. Returns
/// only the warnings that are left to print.
pub async fn stream_all_rows(
    calls: &CallDispatcher,
    sql: &str,
    flags: &PageFlags,
    screen: &CommandOutput,
) -> Result<CommandResult, String> {
    let arguments = query_database_arguments(sql, flags)?;
    let format_from_worker = match flags.format {
        OutputFormat::Json => RowFormat::Json,
        OutputFormat::Jsonl | OutputFormat::Table => RowFormat::JsonLines,
        OutputFormat::Csv => RowFormat::Csv { keeps_formulas: flags.raw },
    };
    let table_formatter = Mutex::new(StreamedTableFormatter::default());
    let write_chunk = |chunk: &OutputChunk| print_row_chunk(chunk, flags, &table_formatter, screen);
    let row_stream = RowStream::new(format_from_worker, &write_chunk);

    let tool = Tool::QueryDatabase;
    let outcome =
        calls.call_tool_with_row_stream(tool.name(), arguments, pending(), Some(&row_stream)).await;
    if row_stream.reader_has_closed_pipe() {
        return Ok(CommandResult {
            text: String::new(),
            remarks: Vec::new(),
            status: EXIT_SUCCESS,
        });
    }
    let json = match reply_json_or_error_text(tool, outcome).await {
        Ok(json) => json,
        Err(cause) if row_stream.bytes_sent() == 0 => return Err(cause),
        Err(cause) => {
            let rows = row_stream.rows_sent();
            return Err(format!(
                "{cause}\nThe output is not complete: it ends after at most {rows} rows."
            ));
        }
    };
    let final_reply: StreamEndReply = parse_reply_json(&json)?;
    let remarks = final_reply.warnings.iter().map(|warning| reword_for_person(warning)).collect();
    Ok(CommandResult { text: String::new(), remarks, status: EXIT_SUCCESS })
}

/// Writes one chunk of streamed rows to stdout. JSON and CSV go to a file or a pipe unchanged, and
/// to a terminal with their control characters escaped.
fn print_row_chunk(
    chunk: &OutputChunk,
    flags: &PageFlags,
    table_formatter: &Mutex<StreamedTableFormatter>,
    screen: &CommandOutput,
) -> io::Result<()> {
    let text = match flags.format {
        OutputFormat::Table => {
            let mut formatter = table_formatter.lock().expect("nothing panics while it is held");
            formatter.format_chunk(&chunk.bytes)?
        }
        OutputFormat::Json | OutputFormat::Jsonl | OutputFormat::Csv
            if !screen.stdout_is_terminal =>
        {
            return screen.write_rows(&chunk.bytes, chunk.completed_rows);
        }
        OutputFormat::Json | OutputFormat::Jsonl => {
            escape_json_for_terminal(&String::from_utf8_lossy(&chunk.bytes))
        }
        OutputFormat::Csv => escape_lines_for_terminal(&String::from_utf8_lossy(&chunk.bytes)),
    };
    screen.write_rows(text.as_bytes(), chunk.completed_rows)
}

/// Turns a stream of JSON Lines into an aligned text table, one chunk at a time. The stream's first
/// line holds the columns' names, and each later line holds a row.
#[derive(Default)]
struct StreamedTableFormatter {
    /// The text table, or `None` until the line with the columns' names has arrived.
    table: Option<TextTable>,
    /// The start of the JSON line whose end has not arrived yet.
    unfinished_line: Vec<u8>,
}

impl StreamedTableFormatter {
    /// Takes the next chunk of JSON Lines, and returns the table's text for the lines that this
    /// chunk completes.
    fn format_chunk(&mut self, chunk: &[u8]) -> io::Result<String> {
        if self.unfinished_line.len() > MAX_TABLE_ROW_BYTES {
            return Err(io::Error::other("a row is too long for a table. Use another --format"));
        }
        let Some(last_line_feed) = chunk.iter().rposition(|&byte| byte == b'\n') else {
            self.unfinished_line.extend_from_slice(chunk);
            return Ok(String::new());
        };
        let mut complete_lines = mem::take(&mut self.unfinished_line);
        complete_lines.extend_from_slice(&chunk[..last_line_feed]);
        self.unfinished_line = chunk[last_line_feed + 1..].to_vec();

        let mut lines = complete_lines.split(|&byte| byte == b'\n');
        if let Some(table) = &mut self.table {
            add_rows_to_text_table(table, &parse_json_rows(lines)?);
            return Ok(table.take_lines());
        }
        let header_line = lines.next().unwrap_or_default();
        let column_names: Vec<String> = serde_json::from_slice(header_line)?;
        let mut table = rows_as_text_table(&column_names, &parse_json_rows(lines)?);
        let text = table.take_lines();
        self.table = Some(table);
        Ok(text)
    }
}

/// Parses each line as a JSON array of one row's values.
fn parse_json_rows<'a>(
    lines: impl Iterator<Item = &'a [u8]>,
) -> serde_json::Result<Vec<Vec<ResultCell<'static>>>> {
    lines.map(serde_json::from_slice).collect()
}
