//! `search`: where a text occurs inside stored values.

use serde::Deserialize;
use serde_json::json;
use shop_sql_lexer::names::in_database;
use shop_sql_wire::{
    policy::Tool,
    replies::{Match, Matches, More},
};

use super::{asking::pages, values::shown, wording::for_a_person};
use crate::{
    calls::Calls,
    output::{Printed, SUCCESS, table::Table},
};

const MAX_VALUES: usize = 5;

#[derive(Deserialize)]
struct Page {
    #[serde(flatten)]
    found: Matches,
    #[serde(default)]
    warnings: Vec<String>,
}

pub async fn run(calls: &Calls, text: &str) -> Result<Printed, String> {
    let more = |page: &Page| More { has_more: !page.found.complete, next_offset: page.found.next_offset };
    let mut matches: Vec<Match> = Vec::new();
    let mut remarks = Vec::new();
    for page in pages(calls, Tool::SearchValues, json!({ "text": text }), more).await? {
        remarks.extend(page.warnings.iter().map(|warning| for_a_person(warning)));
        for mut found in page.found.matches {
            found.table = in_database(found.database.as_deref(), &found.table);
            add(&mut matches, found);
        }
    }
    if matches.is_empty() {
        remarks.push("No stored value holds that text.".into());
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
    let same =
        matches.iter_mut().find(|earlier| earlier.table == found.table && earlier.column == found.column);
    let Some(earlier) = same else { return matches.push(found) };
    earlier.rows = earlier.rows.saturating_add(found.rows);
    for value in found.values {
        if earlier.values.len() < MAX_VALUES && !earlier.values.contains(&value) {
            earlier.values.push(value);
        }
    }
}
