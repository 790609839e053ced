//! Builds the TEMP views that stand between the agent and the real tables.

use std::collections::HashSet;

use shop_sql_lexer::{
    names::{quote, strictly_quoted},
    token::{Token, rewrite, tokens},
};
use shop_sql_wire::{
    policy::{Policy, TableRules},
    review::Verdict,
};

use super::{Exposure, RESERVED_SCHEMA, derived, screen};
use crate::{
    error::{Error, Result},
    sql::{
        Session,
        catalog::{Catalog, Kind, Object},
        structure::{Column, primary_key},
    },
};

/// The name of a helper for `table`, which agent SQL cannot contain.
pub fn helper_name(table: &str) -> String {
    format!("{RESERVED_SCHEMA}:{table}")
}

/// The `FROM` clause that reads all of a table that has rules.
pub fn unrestricted_source(table: &Object) -> String {
    match table.kind {
        Kind::View => format!("temp.{} AS {}", quote(&helper_name(&table.name)), quote(&table.name)),
        _ => format!("{RESERVED_SCHEMA}.{}", quote(&table.name)),
    }
}

/// A mask or a row filter, ready to be put into SQL. A misspelt `"name"` must not become a string.
pub fn enclosed(expression: &str) -> String {
    format!("({}\n)", rewrite(expression, strictly_quoted))
}

pub fn enforce(session: &Session, policy: &Policy) -> Result<Exposure> {
    let catalog = session.catalog()?;
    let mut exposure = Exposure::default();
    let mut ruled_views = Vec::new();
    for table in catalog.objects() {
        if let Some(reason) = derived::stated_reason(table, policy) {
            exposure.hide(&table.name, reason);
        } else if let Some(rules) = reshaping_rules(table, policy) {
            if table.kind == Kind::View {
                ruled_views.push((table, rules));
            } else if let Err(cause) = reshape(session, table, rules, &mut exposure)? {
                exposure.hide(&table.name, cause);
            }
        }
    }
    derived::hide_dependent_virtual_tables(session, policy, &mut exposure)?;

    // A stored view is bound to the real tables, so each is created again, on top of their stand-ins.
    for table in catalog.objects() {
        if table.kind == Kind::View && !exposure.hides_table(&table.name) {
            let has_rules = reshaping_rules(table, policy).is_some();
            let name = if has_rules { helper_name(&table.name) } else { table.name.clone() };
            match copy_view(session, table, &name)? {
                Ok(()) if !has_rules => continue,
                Ok(()) => withhold(session, table)?,
                Err(cause) => exposure.hide(&table.name, cause),
            }
        }
        if exposure.hides_table(&table.name) {
            withhold(session, table)?;
        }
    }

    // A view with rules stays withheld until the views that it reads are in place.
    ruled_views.retain(|(view, _)| !exposure.hides_table(&view.name));
    let mut progressed = true;
    while std::mem::take(&mut progressed) {
        for (view, rules) in std::mem::take(&mut ruled_views) {
            match reshape(session, view, rules, &mut exposure)? {
                Ok(()) => progressed = true,
                Err(_) => ruled_views.push((view, rules)),
            }
        }
    }

    let views = catalog.objects().iter().filter(|table| table.kind == Kind::View);
    for view in views.clone() {
        if !exposure.hides_table(&view.name)
            && let Some(change) = exposure.change_in_view(view, catalog)
        {
            exposure.hide(&view.name, change);
            withhold(session, view)?;
        }
    }
    for view in views {
        let source = match exposure.column_verdicts(&view.name) {
            _ if exposure.hides_table(&view.name) => continue,
            // Its own masks and filter are the policy's mistake if they fail, which `check_fit` reports.
            Some(_) => unrestricted_source(view),
            None if reshaping_rules(view, policy).is_some() => unrestricted_source(view),
            None => format!("temp.{}", quote(&view.name)),
        };
        if let Err(cause) = attempted(session.own_sql(&format!("EXPLAIN SELECT * FROM {source}")))? {
            exposure.hide(&view.name, format!("reads something that is hidden or missing ({cause})"));
            withhold(session, view)?;
        }
    }
    for (view, _) in ruled_views {
        exposure.hide(&view.name, "has no visible column");
    }
    Ok(exposure)
}

fn reshaping_rules<'a>(table: &Object, policy: &'a Policy) -> Option<&'a TableRules> {
    policy.rules_for(&table.name).filter(|rules| rules.reshapes())
}

/// Succeeds, or says why the table cannot be shown.
type Attempt<T = ()> = std::result::Result<T, String>;

/// Separates an SQL error, which only hides one table, from trouble that ends the call.
fn attempted<T>(result: Result<T>) -> Result<Attempt<T>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Failed(failure)) => Ok(Err(failure.message)),
        Err(other) => Err(other),
    }
}

fn define(session: &Session, name: &str, definition: &str) -> Result<()> {
    let name = quote(name);
    session.own_sql(&format!("DROP VIEW IF EXISTS temp.{name}"))?;
    session.own_sql(&format!("CREATE TEMP VIEW {name} {definition}"))
}

/// Puts a view over a missing table in front of `table`, so that naming it fails as for an unknown one.
fn withhold(session: &Session, table: &Object) -> Result<()> {
    let missing = helper_name(&helper_name(&table.name));
    define(session, &table.name, &format!("AS SELECT * FROM {}", quote(&missing)))
}

/// Puts a view with the visible columns, the masks and the row filter in front of `table`.
fn reshape(
    session: &Session,
    table: &Object,
    rules: &TableRules,
    exposure: &mut Exposure,
) -> Result<Attempt> {
    let stored = match table.kind {
        Kind::View => session.stored_columns("temp", &helper_name(&table.name)),
        _ => session.stored_columns(RESERVED_SCHEMA, &table.name),
    };
    let columns = match attempted(stored)? {
        Ok(columns) => columns,
        Err(cause) => return Ok(Err(cause)),
    };
    let (source, verdicts) = (unrestricted_source(table), derived::column_verdicts(table, &columns, rules));
    let shown = verdicts.iter().filter_map(|(name, verdict)| match verdict {
        Verdict::Visible => Some(format!("{} AS {}", session.comparable(table, &source, name), quote(name))),
        Verdict::Masked { mask } => Some(format!("{} AS {}", enclosed(mask), quote(name))),
        Verdict::Hidden { .. } => None,
    });
    let shown = shown.collect::<Vec<_>>().join(", ");
    if shown.is_empty() {
        return Ok(Err("has no visible column".into()));
    }
    let is_virtual = session.catalog()?.reads_a_virtual_table(table);
    exposure.restricts_a_virtual_table |= is_virtual;
    let filter = rules.rows.as_ref().map(|rows| format!("WHERE {}", enclosed(rows))).unwrap_or_default();
    // LIMIT with OFFSET keeps the agent's conditions out of the view. Merged with a filter, they
    // could run first, on a withheld row, and give it away in an error. Handed to a virtual table,
    // they could name any of its columns, as in `title MATCH 'body:word'`.
    let needs_barrier = rules.rows.is_some() || is_virtual;
    let barrier = if needs_barrier { "LIMIT -1 OFFSET 0" } else { "" };
    // The filter could lead SQLite along an index of a withheld column, and so show its order.
    let withholds_columns = verdicts.iter().any(|(_, verdict)| *verdict != Verdict::Visible);
    let order = match rules.rows.is_some() && withholds_columns && table.kind == Kind::Table {
        true => format!("ORDER BY {}", stored_order(table, &columns)),
        false => String::new(),
    };
    let definition = format!("AS SELECT {shown} FROM {source} {filter} {order} {barrier}");
    let defined = attempted(define(session, &table.name, &definition))?;
    match defined {
        Ok(()) => drop(exposure.reshaped.insert(table.name.to_ascii_lowercase(), verdicts)),
        // The failed attempt has dropped whatever stood in front of the table.
        Err(_) => withhold(session, table)?,
    }
    Ok(defined)
}

fn stored_order(table: &Object, columns: &[Column]) -> String {
    let options = tokens(&table.sql).collect::<Vec<_>>();
    let without_rowid =
        options.iter().rev().take_while(|token| !token.is(")")).any(|token| token.is("WITHOUT"));
    let key = if without_rowid { primary_key(columns) } else { vec!["_rowid_".into()] };
    key.iter()
        .map(|column| format!("{}.{}", quote(&table.name), quote(column)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn copy_view(session: &Session, view: &Object, name: &str) -> Result<Attempt> {
    // SQLite stores every view as `CREATE VIEW name …`.
    let definition = tokens(&view.sql).nth(3).map_or("", |token| &view.sql[token.start..]);
    if screen(definition).is_err() || tokens(definition).any(|token| token.is(";")) {
        return Ok(Err("reads SQLite's schema table".into()));
    }
    let Some(qualifiers) = main_qualifiers(definition, session.catalog()?) else {
        return Ok(Err("gives one name to a table and to a WITH clause".into()));
    };
    let definition = rewrite(definition, |token| qualifiers.contains(&token.start).then(|| " ".into()));
    attempted(define(session, name, &definition))
}

/// Where the two tokens of each `main.` before a table's name start. None if, without them, the
/// name could mean a common table expression.
fn main_qualifiers(sql: &str, catalog: &Catalog) -> Option<HashSet<usize>> {
    let all: Vec<Token> = tokens(sql).collect();
    let defines = |run: &&[Token]| {
        run[1].is("(") || run[1].is("AS") && ["(", "NOT", "MATERIALIZED"].iter().any(|w| run[2].is(w))
    };
    let defined: Vec<_> =
        all.windows(3).filter(defines).filter_map(|run| catalog.find(&run[0].name()?)).collect();
    let mut starts = HashSet::new();
    for run in all.windows(3).filter(|run| run[0].names("main") && run[1].is(".")) {
        let Some(table) = run[2].name().and_then(|name| catalog.find(&name)) else { continue };
        if defined.iter().any(|other| other.name == table.name) {
            return None;
        }
        starts.extend([run[0].start, run[1].start]);
    }
    Some(starts)
}
