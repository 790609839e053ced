//! The commands `query` and `run`, which print one page of a query's rows as a table, JSON or CSV.

use std::future::pending;

use serde_json::Value;
use shop_sql_config::{PolicyLimits, Tool};
use shop_sql_flags::{OutputFormat, PageFlags};
use shop_sql_messages::{
    csv::{self, EMPTY_LINES_NOTICE, FORMULAS_ESCAPED_NOTICE, looks_like_a_formula},
    json::to_json,
    replies::{CompatPageSummary, QueryPage, QueryPageSummary, ResultCell},
};
use shop_sql_syntax::names::did_you_mean;

use super::{
    cells::{cell_as_text, rows_as_text_table},
    query_arguments::{named_query_arguments, query_database_arguments},
    tool_calls::reply_json_or_error_text,
    wording::reword_for_person,
};
use crate::{
    calls::{CallDispatcher, parse_reply_json},
    output::{
        CommandResult, EXIT_SUCCESS,
        inert::{escape_for_terminal, escape_json_for_terminal},
        screen::CommandOutput,
    },
};

/// Says whose query a command runs.
#[derive(Clone, Copy, PartialEq)]
enum QueryOrigin<'a> {
    /// The person wrote the SQL, and gave it to the command `query`.
    UserSql,
    /// The policy declares the query under this name, which was given to the command `run`.
    NamedQuery(&'a str),
}

/// Runs the command `query`, and returns one page of the rows of `sql`.
pub async fn run_query_command(
    calls: &CallDispatcher,
    sql: &str,
    flags: &PageFlags,
    screen: &CommandOutput,
) -> Result<CommandResult, String> {
    let arguments = query_database_arguments(sql, flags)?;
    fetch_and_format_page(calls, QueryOrigin::UserSql, arguments, flags, screen).await
}

/// Runs the command `run`, and returns one page of the rows of the policy's query that is called
/// `name`.
pub async fn run_named_query_command(
    calls: &CallDispatcher,
    name: &str,
    flags: &PageFlags,
    screen: &CommandOutput,
) -> Result<CommandResult, String> {
    let arguments = named_query_arguments(flags)?;
    let queries = &calls.config.policy.queries;
    if !queries.contains_key(name) {
        let did_you_mean = did_you_mean(name, queries.keys().map(String::as_str));
        return Err(format!("The policy has no named query {name}.{did_you_mean}"));
    }
    fetch_and_format_page(calls, QueryOrigin::NamedQuery(name), arguments, flags, screen).await
}

/// Calls a query's tool for the page of rows that `flags` choose, and returns that page in the
/// format that they choose.
async fn fetch_and_format_page(
    calls: &CallDispatcher,
    origin: QueryOrigin<'_>,
    mut arguments: Value,
    flags: &PageFlags,
    screen: &CommandOutput,
) -> Result<CommandResult, String> {
    let tool_name = match origin {
        QueryOrigin::UserSql => Tool::QueryDatabase.name(),
        QueryOrigin::NamedQuery(name) => name,
    };
    arguments["limit"] = flags.limit.into();
    arguments["offset"] = flags.offset.into();
    let outcome = calls.call_tool(tool_name, arguments, pending()).await;
    let json = reply_json_or_error_text(Tool::QueryDatabase, outcome).await?;
    let page = if calls.config.compat {
        compat_page_to_standard(parse_reply_json(&json)?)
    } else {
        parse_reply_json(&json)?
    };

    let mut remarks = paging_notices(&page.summary, origin, flags, &calls.config.policy.limits);
    let text = match flags.format {
        OutputFormat::Json => escape_json_for_terminal(&json) + "\n",
        OutputFormat::Jsonl => page_as_json_lines(&page),
        OutputFormat::Table => rows_as_text_table(&page.columns, &page.rows).to_string(),
        OutputFormat::Csv => {
            remarks.extend(csv_notices(&page, flags));
            page_as_csv(&page, flags, screen)
        }
    };
    Ok(CommandResult { text, remarks, status: EXIT_SUCCESS })
}

/// Converts a page of rows that has the paging keys of `--compat shop-mcp` to a page with the usual
/// keys.
fn compat_page_to_standard(page: QueryPage<CompatPageSummary>) -> QueryPage<QueryPageSummary> {
    let QueryPage { columns, rows, summary: compat } = page;
    let summary = QueryPageSummary {
        returned_rows: compat.row_count,
        limit: compat.limit,
        offset: compat.offset,
        has_more: compat.truncated,
        next_offset: None,
        total_rows: Some(compat.total_matching_rows),
        warnings: compat.warnings,
    };
    QueryPage { columns, rows, summary }
}

/// Returns the notices to print after a page of rows: the reply's warnings, and how to get the
/// remaining rows if there are any.
fn paging_notices(
    summary: &QueryPageSummary,
    origin: QueryOrigin,
    flags: &PageFlags,
    limits: &PolicyLimits,
) -> Vec<String> {
    let requested_rows = flags.limit.map(|limit| limit.try_into().unwrap_or(i64::MAX));
    let was_shortened_by_byte_limit = summary.limit < limits.page_rows(requested_rows);
    // The first warning of a shortened page tells an agent how to continue. It is dropped, since
    // the person is told the same below, in terms of flags.
    let dropped_warnings = if was_shortened_by_byte_limit { 1 } else { 0 };
    let mut notices = Vec::new();
    for warning in summary.warnings.iter().skip(dropped_warnings) {
        notices.push(reword_for_person(warning));
    }
    if !summary.has_more {
        return notices;
    }

    let returned_rows = summary.returned_rows;
    let limit_to_raise = if was_shortened_by_byte_limit {
        "limits.max_reply_bytes in a policy"
    } else if returned_rows < limits.max_rows {
        "--limit"
    } else {
        "limits.max_rows in a policy"
    };
    let next_offset = summary.offset.saturating_add(returned_rows as u64);
    let mut notice = String::from("more rows were left out");
    if let Some(total_rows) = summary.total_rows {
        notice += &format!(": these are {returned_rows} of {total_rows}");
    }
    notice += &format!(". Continue with --offset {next_offset}, or raise {limit_to_raise}.");
    if origin == QueryOrigin::UserSql {
        notice += " --all prints them all.";
    }
    notices.push(notice);
    notices
}

/// Returns a page of rows as JSON Lines: an array of the columns' names, then an array for each
/// row.
fn page_as_json_lines(page: &QueryPage<QueryPageSummary>) -> String {
    let mut text = escape_json_for_terminal(&to_json(&page.columns)) + "\n";
    for row in &page.rows {
        text += &escape_json_for_terminal(&to_json(row));
        text.push('\n');
    }
    text
}

/// Returns the notices that a page of CSV needs: that text which looks like a formula was escaped,
/// and that some rows are empty lines.
fn csv_notices(page: &QueryPage<QueryPageSummary>, flags: &PageFlags) -> Vec<String> {
    let mut notices = Vec::new();
    let has_formula = page.columns.iter().any(|name| looks_like_a_formula(name))
        || page.rows.iter().flatten().any(|cell| looks_like_a_formula(&cell_as_text(cell)));
    if has_formula && !flags.raw {
        notices.push(FORMULAS_ESCAPED_NOTICE.into());
    }
    if page.rows.iter().any(|row| row[..] == [ResultCell::Null]) {
        notices.push(EMPTY_LINES_NOTICE.into());
    }
    notices
}

/// Returns a page of rows as CSV, with the columns' names first. Text that a spreadsheet would run
/// as a formula gets a leading `'`, unless `--raw` was given. Control characters are escaped only
/// if stdout is a terminal.
fn page_as_csv(
    page: &QueryPage<QueryPageSummary>,
    flags: &PageFlags,
    screen: &CommandOutput,
) -> String {
    let write_field = |out: &mut Vec<u8>, cell: &ResultCell| {
        if *cell == ResultCell::Null {
            return;
        }
        let mut text = cell_as_text(cell);
        if !flags.raw && looks_like_a_formula(&text) {
            text.insert(0, '\'');
        }
        if screen.stdout_is_terminal {
            text = escape_for_terminal(&text);
        }
        csv::write_csv_text_field(out, text.as_bytes());
    };
    let header: Vec<ResultCell> =
        page.columns.iter().map(|name| ResultCell::Text(name.into())).collect();
    let mut out = Vec::new();
    csv::write_csv_record(&mut out, &header, write_field);
    for row in &page.rows {
        csv::write_csv_record(&mut out, row, write_field);
    }
    String::from_utf8_lossy(&out).into_owned()
}
