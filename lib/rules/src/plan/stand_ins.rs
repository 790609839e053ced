//! Writes the SQL of the stand-ins: the temporary views that SQLite finds before the real tables, and that so make a
//! plain name mean what the agent sees.

use shop_sql_sqlite::error::Result;
use shop_sql_syntax::{names::quote, token::without_comments};

use super::{
    entries::Plan,
    entry::{Entry, Exposure, ViewQuery},
    rule_sql::{helper_name, query_name},
};

/// Returns the name and the definition of a temporary view for each table or view that the plan does not show whole.
/// A definition is what follows the name in `CREATE VIEW`.
///
/// `restricted_definition` gives the definition for an entry with rules, or `None` if that entry needs no view.
// RENAME: stand_in_views
pub fn stand_ins(
    plan: &Plan,
    mut restricted_definition: impl FnMut(&Entry) -> Result<Option<String>>,
) -> Result<Vec<(String, String)>> {
    let mut views = Vec::new();
    for entry in plan.entries() {
        let definition = match &entry.exposure {
            Exposure::Whole => None,
            Exposure::Hidden(_) | Exposure::Rebuilt => Some(missing_view(&entry.name)),
            // A stored view is bound to the real tables, so it is made again on top of their stand-ins.
            Exposure::View(query) => Some(view_definition(query)),
            Exposure::Restricted(restriction) => {
                if let Some(query) = &restriction.query {
                    views.push((query_name(&entry.name), view_definition(query)));
                }
                restricted_definition(entry)?
            }
        };
        if let Some(definition) = definition {
            views.push((entry.name.clone(), definition));
        }
    }
    Ok(views)
}

/// The definition of a view that hides the table `name`. The view reads a table that does not exist, so a query
/// that names it fails with "no such table".
// RENAME: no_such_table_definition
pub fn missing_view(name: &str) -> String {
    format!("AS SELECT * FROM {}", quote(&helper_name(&query_name(name))))
}

/// The text that follows a view's name in `CREATE VIEW`: the list of its columns, `AS`, and its query.
pub fn view_definition(query: &ViewQuery) -> String {
    let columns: Vec<String> = query.columns.iter().map(|name| quote(name)).collect();
    format!("({}) AS {}", columns.join(", "), without_comments(&query.select))
}

/// The definition of a view that has these columns and reads no table, for compiling a query without running it.
pub fn empty_view_definition(columns: &[String]) -> String {
    let nulls: Vec<String> =
        columns.iter().map(|name| format!("NULL AS {}", quote(name))).collect();
    format!("AS SELECT {}", nulls.join(", "))
}
