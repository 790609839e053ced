//! Writes the SQL of the stand-ins: the temporary views that SQLite finds before the real tables, and that so make a
//! plain name mean what the agent sees.

use shop_sql_sqlite::error::Result;
use shop_sql_syntax::{names::quote_name, token::without_comments};

use super::{
    entries::VisibilityPlan,
    entry::{Exposure, PlanEntry, ViewQuery},
    rule_sql::{name_of_view_before_rules, reserved_name_for},
};

/// Returns the name and the definition of a temporary view for each table or view that the plan does not show whole.
/// A definition is what follows the name in `CREATE VIEW`.
///
/// `restricted_definition` gives the definition for an entry with rules, or `None` if that entry needs no view.
pub fn stand_in_views(
    plan: &VisibilityPlan,
    mut restricted_definition: impl FnMut(&PlanEntry) -> Result<Option<String>>,
) -> Result<Vec<(String, String)>> {
    let mut views = Vec::new();
    for entry in plan.entries() {
        let definition = match &entry.exposure {
            Exposure::Whole => None,
            Exposure::Hidden(_) | Exposure::Rebuilt => Some(no_such_table_definition(&entry.name)),
            // A stored view is bound to the real tables, so it is made again on top of their stand-ins.
            Exposure::View(query) => Some(view_definition(query)),
            Exposure::Restricted(restriction) => {
                if let Some(query) = &restriction.query {
                    views.push((name_of_view_before_rules(&entry.name), view_definition(query)));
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
pub fn no_such_table_definition(name: &str) -> String {
    format!("AS SELECT * FROM {}", quote_name(&reserved_name_for(&name_of_view_before_rules(name))))
}

/// The text that follows a view's name in `CREATE VIEW`: the list of its columns, `AS`, and its query.
pub fn view_definition(query: &ViewQuery) -> String {
    let columns: Vec<String> = query.columns.iter().map(|name| quote_name(name)).collect();
    format!("({}) AS {}", columns.join(", "), without_comments(&query.select))
}

/// The definition of a view that has these columns and reads no table, for compiling a query without running it.
pub fn empty_view_definition(columns: &[String]) -> String {
    let nulls: Vec<String> =
        columns.iter().map(|name| format!("NULL AS {}", quote_name(name))).collect();
    format!("AS SELECT {}", nulls.join(", "))
}
