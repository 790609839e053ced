//! `query` and `run`: one page of rows as a table, JSON or CSV.

use std::future::pending;

use serde_json::{Map, Value, json};
use shop_sql_config::{Limits, Tool};
use shop_sql_flags::{Format, PageFlags};
use shop_sql_messages::{
    csv,
    csv::{FORMULAS_ESCAPED, HAS_EMPTY_LINES, looks_like_a_formula},
    json::to_json,
    replies::{Cell, CompatSummary, Page, PageSummary},
};
use shop_sql_syntax::names::suggestion;

use super::{
    asking::reply,
    values::{shown, table},
    wording::for_a_person,
};
use crate::{
    calls::{Calls, read_reply},
    output::{
        Printed, SUCCESS,
        inert::{inert, inert_json},
    },
};

/// Those of `query_database`. A value that is a number, `true`, `false`, `null` or a quoted string in JSON is that, and any other is text.
pub fn arguments(sql: &str, flags: &PageFlags) -> Result<Value, String> {
    let typed = |text: &str| {
        let value = serde_json::from_str::<Value>(text)
            .ok()
            .filter(|value| !value.is_array() && !value.is_object());
        value.unwrap_or(text.into())
    };
    Ok(if flags.param.is_empty() {
        json!({ "sql": sql })
    } else {
        json!({ "sql": sql, "params": params(flags, typed)? })
    })
}

pub fn params<'a>(flags: &'a PageFlags, typed: impl Fn(&'a str) -> Value) -> Result<Value, String> {
    let mut all = Map::new();
    match flags.param.iter().find(|(name, value)| all.insert(name.clone(), typed(value)).is_some())
    {
        Some((name, _)) => Err(format!("--param {name} is given twice.")),
        None => Ok(all.into()),
    }
}

/// Without the name of one of the policy's queries, it calls `query_database`.
pub async fn run(
    calls: &Calls,
    named: Option<&str>,
    mut arguments: Value,
    flags: &PageFlags,
    to_terminal: bool,
) -> Result<Printed, String> {
    let queries = &calls.config.policy.queries;
    if let Some(name) = named.filter(|name| !queries.contains_key(*name)) {
        return Err(format!(
            "The policy has no named query {name}.{}",
            suggestion(name, queries.keys().map(String::as_str))
        ));
    }
    (arguments["limit"], arguments["offset"]) = (flags.limit.into(), flags.offset.into());
    let outcome =
        calls.call(named.unwrap_or(Tool::QueryDatabase.name()), arguments, pending()).await;
    let json = reply(Tool::QueryDatabase, outcome).await?;
    let page =
        if calls.config.compat { from_compat(read_reply(&json)?) } else { read_reply(&json)? };
    let text = match flags.format {
        Format::Json => inert_json(&json) + "\n",
        Format::Csv => as_csv(&page, flags.raw, to_terminal),
        Format::Jsonl => json_lines(&page),
        Format::Table => table(&page.columns, &page.rows).to_string(),
    };
    let of_csv =
        if flags.format == Format::Csv { csv_remarks(&page, flags.raw) } else { Vec::new() };
    let mut remarks = remarks(page.summary, flags, &calls.config.policy.limits, named.is_none());
    remarks.extend(of_csv);
    Ok(Printed { text, remarks, status: SUCCESS })
}

fn from_compat(Page { columns, rows, summary }: Page<CompatSummary>) -> Page<PageSummary> {
    let summary = PageSummary {
        returned_rows: summary.row_count,
        limit: summary.limit,
        offset: summary.offset,
        has_more: summary.truncated,
        next_offset: None,
        total_rows: Some(summary.total_matching_rows),
        warnings: summary.warnings,
    };
    Page { columns, rows, summary }
}

fn remarks(summary: PageSummary, flags: &PageFlags, limits: &Limits, has_all: bool) -> Vec<String> {
    let limit_in_force =
        limits.page_rows(flags.limit.map(|limit| limit.try_into().unwrap_or(i64::MAX)));
    let was_shortened = summary.limit < limit_in_force;
    // A shortened page's first warning tells a client how to go on. A person is told below, in flags.
    let mut remarks: Vec<String> = summary
        .warnings
        .iter()
        .skip(usize::from(was_shortened))
        .map(|warning| for_a_person(warning))
        .collect();
    if summary.has_more {
        let shown = summary.returned_rows;
        let to_raise = if was_shortened {
            "limits.max_reply_bytes in a policy"
        } else if shown < limits.max_rows {
            "--limit"
        } else {
            "limits.max_rows in a policy"
        };
        let share = summary
            .total_rows
            .map(|total| format!(": these are {shown} of {total}"))
            .unwrap_or_default();
        let next = summary.offset.saturating_add(shown as u64);
        remarks.push(format!(
            "more rows were left out{share}. Continue with --offset {next}, or raise {to_raise}.{}",
            if has_all { " --all prints them all." } else { "" }
        ));
    }
    remarks
}

fn json_lines(page: &Page<PageSummary>) -> String {
    let lines = [to_json(&page.columns)].into_iter().chain(page.rows.iter().map(to_json));
    lines.map(|line| inert_json(&line) + "\n").collect()
}

/// What the reader of a page of CSV must be told about its spelling.
fn csv_remarks(page: &Page<PageSummary>, raw: bool) -> Vec<String> {
    let mut remarks = Vec::new();
    let has_formula = page.columns.iter().any(|name| looks_like_a_formula(name))
        || page.rows.iter().flatten().any(|cell| looks_like_a_formula(&shown(cell, "")));
    if has_formula && !raw {
        remarks.push(FORMULAS_ESCAPED.into());
    }
    if page.rows.iter().any(|row| row[..] == [Cell::Null]) {
        remarks.push(HAS_EMPTY_LINES.into());
    }
    remarks
}

fn as_csv(page: &Page<PageSummary>, raw: bool, to_terminal: bool) -> String {
    let write_field = |out: &mut Vec<u8>, cell: &Cell| {
        if *cell == Cell::Null {
            return;
        }
        let text = shown(cell, "");
        let text = if !raw && looks_like_a_formula(&text) { format!("'{text}") } else { text };
        csv::write_text(out, if to_terminal { inert(&text) } else { text }.as_bytes());
    };
    let (mut out, names) =
        (Vec::new(), Vec::from_iter(page.columns.iter().map(|name| Cell::Text(name.into()))));
    for record in [&names].into_iter().chain(&page.rows) {
        csv::write_record(&mut out, record, write_field);
    }
    String::from_utf8_lossy(&out).into_owned()
}
