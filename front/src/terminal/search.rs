//! `search`: where a text occurs inside stored values.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{Match, Matches, More};
use shop_sql_syntax::names::in_database;

use super::{
    asking::{Warned, pages, remarks},
    values::shown,
};
use crate::{
    calls::Calls,
    output::{Printed, SUCCESS, table::Table},
};

const MAX_VALUES: usize = 5;

pub async fn run(calls: &Calls, text: &str) -> Result<Printed, String> {
    let more = |page: &Warned<Matches>| More {
        has_more: page.reply.next_offset.is_some(),
        next_offset: page.reply.next_offset,
    };
    let pages = pages(calls, Tool::SearchValues, json!({ "text": text }), more).await?;
    let mut remarks = remarks(pages.iter().flat_map(|page| &page.warnings));
    let is_complete = pages.last().is_some_and(|page| page.reply.complete);
    let mut matches: Vec<Match> = Vec::new();
    for page in pages {
        for mut found in page.reply.matches {
            found.table = in_database(found.database.as_deref(), &found.table);
            add(&mut matches, found);
        }
    }
    if matches.is_empty() {
        let searched = if is_complete { "stored value" } else { "value that could be searched" };
        remarks.push(format!("No {searched} holds that text."));
        return Ok(Printed { text: String::new(), remarks, status: SUCCESS });
    }
    let mut table = Table::new(["table", "column", "rows", "values"]);
    table.align_right(2);
    for found in matches {
        let values: Vec<String> = found.values.iter().map(|value| shown(value, "NULL")).collect();
        table.row([found.table, found.column, found.rows.to_string(), values.join(", ")]);
    }
    Ok(Printed { text: table.to_string(), remarks, status: SUCCESS })
}

/// A large table is searched over several pages, and still gets one line for each column.
fn add(matches: &mut Vec<Match>, found: Match) {
    let same = matches
        .iter_mut()
        .find(|earlier| earlier.table == found.table && earlier.column == found.column);
    let Some(earlier) = same else { return matches.push(found) };
    earlier.rows = earlier.rows.saturating_add(found.rows);
    for value in found.values {
        if earlier.values.len() < MAX_VALUES && !earlier.values.contains(&value) {
            earlier.values.push(value);
        }
    }
}
