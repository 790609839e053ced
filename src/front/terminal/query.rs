//! `query`: one page of rows as a table, JSON or CSV.

use serde_json::{Value, json};
use shop_sql_wire::{failure::CUT_MARK, policy::Tool, replies::MAX_EXACT_INTEGER};

use super::{Printed, call, items, text};
use crate::{
    cli::{Format, table::Table},
    front::calls::Calls,
    terminal_text::{inert, inert_json},
};

pub async fn run(
    calls: &Calls,
    sql: &str,
    format: Format,
    (limit, offset): (Option<u64>, Option<u64>),
    to_terminal: bool,
) -> Result<Printed, String> {
    let (json, page) =
        call(calls, Tool::QueryDatabase, json!({ "sql": sql, "limit": limit, "offset": offset })).await?;
    let (columns, rows) = (items(&page["columns"]), items(&page["rows"]));
    let text = match format {
        Format::Json => inert_json(&json) + "\n",
        Format::Csv => {
            csv(columns, rows, to_terminal).map_err(|cause| format!("cannot write CSV: {cause}"))?
        }
        Format::Table => {
            let mut table = Table::new(columns.iter().map(text));
            rows.iter().for_each(|row| table.row(items(row).iter().map(|cell| shown(cell, "NULL"))));
            for column in 0..columns.len() {
                if rows.iter().all(|row| row[column].is_null() || is_number(&row[column])) {
                    table.align_right(column);
                }
            }
            table.to_string()
        }
    };
    // The server's advice on a shortened page is for a client that reads the reply's `limit`.
    let (shortened, mut remarks): (Vec<String>, Vec<String>) = items(&page["warnings"])
        .iter()
        .map(super::text)
        .partition(|warning| warning.contains("offset + limit"));
    // The second key of each pair is the one under `--compat`.
    if page["hasMore"] == true || page["truncated"] == true {
        let total = page["totalRows"].as_u64().or(page["total_matching_rows"].as_u64());
        let to_raise = match shortened.is_empty() {
            true if rows.len() < calls.config.policy.limits.max_rows => "--limit",
            true => "limits.max_rows in a policy",
            false => "limits.max_reply_bytes in a policy",
        };
        remarks.push(format!(
            "more rows were left out{}. Continue with --offset {}, or raise {to_raise}.",
            total.map(|total| format!(": these are {} of {total}", rows.len())).unwrap_or_default(),
            offset.unwrap_or(0) + rows.len() as u64,
        ));
    }
    Ok(Printed { text, remarks })
}

fn shown(cell: &Value, null: &str) -> String {
    let mark = if cell["truncated"] == true { CUT_MARK } else { "" };
    match (cell, &cell["blob"]) {
        (Value::Null, _) => null.into(),
        (Value::Object(_), Value::String(hex)) => format!("x'{hex}{mark}'"),
        (Value::Object(_), _) => text(&cell["text"]) + mark,
        _ => text(cell),
    }
}

/// Also an integer that was too long to travel as a JSON number.
fn is_number(cell: &Value) -> bool {
    let long_integer = |text: &str| {
        text.parse::<i64>().is_ok_and(|n| n.unsigned_abs() > MAX_EXACT_INTEGER && n.to_string() == text)
    };
    cell.is_number() || cell.as_str().is_some_and(long_integer)
}

fn csv(columns: &[Value], rows: &[Value], to_terminal: bool) -> csv::Result<String> {
    let field = |cell: &Value| {
        let text = shown(cell, "");
        let is_formula =
            text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
        let text = if is_formula && !is_number(cell) { format!("'{text}") } else { text };
        if to_terminal { inert(&text) } else { text }
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in [columns].into_iter().chain(rows.iter().map(items)) {
        writer.write_record(record.iter().map(field))?;
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
}
