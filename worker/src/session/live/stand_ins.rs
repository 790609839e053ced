//! The TEMP views that stand between the agent and the real tables.

use std::collections::HashSet;

use shop_sql_lexer::names::quote;
use shop_sql_wire::{policy::Policy, review::Verdict};

use crate::{
    catalog::{Catalog, Kind, primary_key},
    connection::Connection,
    error::{RESERVED_SCHEMA, Result},
    plan::{Entry, Exposure, Plan, Query, Restriction, enclosed, helper_name, missing_name},
};

pub fn apply(connection: &mut Connection, catalog: &Catalog, plan: &Plan, policy: &Policy) -> Result<()> {
    let mut views = Vec::new();
    let mut define = |name: &str, definition: String| {
        views.push((name.to_owned(), format!("CREATE VIEW {} {definition}", quote(name))));
    };
    let mut readable = HashSet::new();
    for entry in plan.entries() {
        match &entry.exposure {
            Exposure::Whole => {}
            // Over a missing table, so that naming it fails as for an unknown one.
            Exposure::Hidden(_) => {
                define(&entry.name, format!("AS SELECT * FROM {}", quote(&missing_name(&entry.name))))
            }
            // A stored view is bound to the real tables, so it is made again on top of their stand-ins.
            Exposure::View(query) => define(&entry.name, definition(query)),
            Exposure::Restricted(restriction) => {
                if let Some(query) = &restriction.query {
                    define(&helper_name(&entry.name), definition(query));
                }
                let view = reshaped(connection, catalog, entry, restriction)?;
                // A rule that does not parse would fail the whole schema, before the check can name it.
                let parsed = connection.compile(crate::connection::Author::Server, &view["AS ".len()..]);
                if parsed.is_err_and(|error| error.to_string().contains("syntax error")) {
                    define(&entry.name, format!("AS SELECT * FROM {}", quote(&missing_name(&entry.name))));
                } else {
                    define(&entry.name, view);
                }
            }
        }
        // A virtual table reads its shadow tables itself.
        if entry.is_shown() || entry.kind.is_internal() {
            readable.insert(entry.name.to_ascii_lowercase());
        }
    }
    connection.add_temporary_views(&views)?;
    connection.allow_agent(policy, readable, plan.unsafe_functions())
}

fn definition(query: &Query) -> String {
    let columns: Vec<String> = query.columns.iter().map(|name| quote(name)).collect();
    format!("({}) AS {}", columns.join(", "), query.select)
}

/// The `FROM` clause that reads all of a table or view that has rules.
pub fn unrestricted_source(entry: &Entry) -> String {
    match entry.restriction().and_then(|restriction| restriction.query.as_ref()) {
        Some(_) => format!("temp.{} AS {}", quote(&helper_name(&entry.name)), quote(&entry.name)),
        None => format!("{RESERVED_SCHEMA}.{}", quote(&entry.name)),
    }
}

/// A view with the visible columns, the masks and the row filter.
fn reshaped(
    connection: &Connection,
    catalog: &Catalog,
    entry: &Entry,
    restriction: &Restriction,
) -> Result<String> {
    let source = unrestricted_source(entry);
    let shown = restriction.shown_columns().map(|(name, verdict)| match verdict {
        Verdict::Masked { mask } => format!("{} AS {}", enclosed(mask), quote(name)),
        _ => format!("{} AS {}", connection.comparable(&source, name), quote(name)),
    });
    let shown = shown.collect::<Vec<_>>().join(", ");
    let filter =
        restriction.rows.as_ref().map(|rows| format!("WHERE {}", enclosed(rows))).unwrap_or_default();
    // LIMIT with OFFSET keeps the agent's conditions out of the view. Merged with a filter, they
    // could run first, on a withheld row, and give it away in an error. Handed to a virtual table,
    // they could name any of its columns, as in `title MATCH 'body:word'`.
    let barrier =
        if restriction.rows.is_some() || entry.kind != Kind::Table { "LIMIT -1 OFFSET 0" } else { "" };
    // The filter could lead SQLite along an index of a withheld column, and so show its order.
    let mut order = String::new();
    if restriction.rows.is_some() && restriction.withholds_columns() && entry.kind == Kind::Table {
        let key = match catalog.find(&entry.name).is_some_and(|table| table.has_option("WITHOUT")) {
            true => primary_key(&connection.stored_columns(&entry.name)?),
            false => vec!["_rowid_".into()],
        };
        let key: Vec<String> =
            key.iter().map(|name| format!("{}.{}", quote(&entry.name), quote(name))).collect();
        order = format!("ORDER BY {}", key.join(", "));
    }
    Ok(format!("AS SELECT {shown} FROM {source} {filter} {order} {barrier}"))
}
