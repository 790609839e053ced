//! The temporary views that give plain names their meaning.

use shop_sql_sqlite::error::Result;
use shop_sql_syntax::{names::quote, token::without_comments};

use super::{
    data::{Entry, Exposure, Plan, Query},
    rule_sql::{helper_name, query_name},
};

/// Each a name and its definition. `with_rules` gives the definition for an entry that has rules, if it needs one.
pub fn stand_ins(
    plan: &Plan,
    mut with_rules: impl FnMut(&Entry) -> Result<Option<String>>,
) -> Result<Vec<(String, String)>> {
    let mut views = Vec::new();
    for entry in plan.entries() {
        let definition = match &entry.exposure {
            Exposure::Whole => continue,
            Exposure::Hidden(_) | Exposure::Rebuilt => missing_view(&entry.name),
            // A stored view is bound to the real tables, so it is made again on top of their stand-ins.
            Exposure::View(query) => view_definition(query),
            Exposure::Restricted(restriction) => {
                views.extend(
                    restriction
                        .query
                        .iter()
                        .map(|query| (query_name(&entry.name), view_definition(query))),
                );
                let Some(definition) = with_rules(entry)? else { continue };
                definition
            }
        };
        views.push((entry.name.clone(), definition));
    }
    Ok(views)
}

/// It reads a missing table, so naming it fails as for an unknown one.
pub fn missing_view(name: &str) -> String {
    format!("AS SELECT * FROM {}", quote(&helper_name(&query_name(name))))
}

pub fn view_definition(query: &Query) -> String {
    let columns: Vec<String> = query.columns.iter().map(|name| quote(name)).collect();
    format!("({}) AS {}", columns.join(", "), without_comments(&query.select))
}
