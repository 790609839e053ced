//! `query`: one page of rows as a table, JSON or CSV.

use serde_json::json;
use shop_sql_wire::{
    failure::CUT_MARK,
    policy::{Limits, Tool},
    replies::{Cell, CompatSummary, MAX_EXACT_INTEGER, Page, PageSummary, to_json},
};

use super::asking::{call, read};
use crate::{
    calls::Calls,
    flags::{Format, QueryFlags},
    output::{
        Printed, SUCCESS,
        inert::{inert, inert_json},
        table::Table,
    },
};

pub async fn run(calls: &Calls, flags: &QueryFlags, to_terminal: bool) -> Result<Printed, String> {
    let arguments = json!({ "sql": flags.sql, "limit": flags.limit, "offset": flags.offset });
    let json = call(calls, Tool::QueryDatabase, arguments).await?;
    let page = if calls.config.compat { from_compat(read(&json)?) } else { read(&json)? };
    let text = match flags.format {
        Format::Json => inert_json(&json) + "\n",
        Format::Csv => csv(&page, to_terminal).map_err(|cause| format!("cannot write CSV: {cause}"))?,
        Format::Table => table(&page).to_string(),
    };
    Ok(Printed { text, remarks: remarks(page.summary, flags, &calls.config.policy.limits), status: SUCCESS })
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

fn remarks(summary: PageSummary, flags: &QueryFlags, limits: &Limits) -> Vec<String> {
    let limit_in_force = limits.page_rows(flags.limit.map(|limit| limit.try_into().unwrap_or(i64::MAX)));
    let was_shortened = summary.limit < limit_in_force;
    // A shortened page's first warning tells a client how to go on. A person is told below, in flags.
    let mut remarks: Vec<String> = summary.warnings.into_iter().skip(usize::from(was_shortened)).collect();
    if summary.has_more {
        let shown = summary.returned_rows;
        let to_raise = if was_shortened {
            "limits.max_reply_bytes in a policy"
        } else if shown < limits.max_rows {
            "--limit"
        } else {
            "limits.max_rows in a policy"
        };
        let share =
            summary.total_rows.map(|total| format!(": these are {shown} of {total}")).unwrap_or_default();
        let next = summary.offset.saturating_add(shown as u64);
        remarks.push(format!(
            "more rows were left out{share}. Continue with --offset {next}, or raise {to_raise}."
        ));
    }
    remarks
}

fn table(page: &Page<PageSummary>) -> Table {
    let mut table = Table::new(&page.columns);
    for row in &page.rows {
        table.row(row.iter().map(|cell| shown(cell, "NULL")));
    }
    for column in 0..page.columns.len() {
        let mut cells = page.rows.iter().filter_map(|row| row.get(column));
        if cells.all(|cell| *cell == Cell::Null || is_number(cell)) {
            table.align_right(column);
        }
    }
    table
}

fn shown(cell: &Cell, null: &str) -> String {
    let mark = |truncated: bool| if truncated { CUT_MARK } else { "" };
    match cell {
        Cell::Null => null.into(),
        Cell::Integer(_) | Cell::Real(_) => to_json(cell),
        Cell::Text(text) => text.to_string(),
        Cell::CutText { text, truncated, .. } => format!("{text}{}", mark(*truncated)),
        Cell::Blob { blob, truncated, .. } => format!("x'{blob}{}'", mark(*truncated)),
    }
}

/// Also an integer that was too long to travel as a JSON number.
fn is_number(cell: &Cell) -> bool {
    match cell {
        Cell::Integer(_) | Cell::Real(_) => true,
        Cell::Text(text) => {
            text.parse::<i64>().is_ok_and(|n| n.unsigned_abs() > MAX_EXACT_INTEGER && n.to_string() == *text)
        }
        Cell::Null | Cell::CutText { .. } | Cell::Blob { .. } => false,
    }
}

fn csv(page: &Page<PageSummary>, to_terminal: bool) -> csv::Result<String> {
    let field = |cell: &Cell| {
        let text = shown(cell, "");
        let is_formula =
            text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
        let text = if is_formula && !is_number(cell) { format!("'{text}") } else { text };
        if to_terminal { inert(&text) } else { text }
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(page.columns.iter().map(|name| field(&Cell::Text(name.into()))))?;
    for row in &page.rows {
        writer.write_record(row.iter().map(field))?;
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
}
