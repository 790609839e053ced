//! Views. A stored one is shown only if it means the same on what the agent sees as on the real tables.

use std::collections::{BTreeSet, HashSet};

use shop_sql_engine::{
    catalog::{Catalog, Object},
    connection::{Author, Connection},
    error::{Result, or_sql_error},
    reserved::{VARIABLE_FUNCTION, is_rule_function, without_reserved_name},
};
use shop_sql_policy::{Policy, TableRules};
use shop_sql_syntax::{
    admission,
    names::quote,
    token::{Token, rewrite, tokens, without_final_semicolons},
};

use super::{
    data::{Exposure, Plan, Query},
    order::sources_first,
    rebinding,
    sql::{helper_name, missing_name, names_read, rule_sql, screen},
    tables::{
        Candidate, {self},
    },
};

pub fn decide(
    connection: &Connection,
    catalog: &Catalog,
    candidates: &[Candidate],
    plan: &mut Plan,
) -> Result<()> {
    let nodes: Vec<_> =
        candidates.iter().map(|(view, _)| (view.name.as_str(), names_read(view.definition()))).collect();
    for at in sources_first(&nodes) {
        let (view, rules) = candidates[at];
        let restricted_by = plan.restricted_behind(&nodes[at].1);
        let exposure = match (stored_query(connection, catalog, view, &restricted_by, plan)?, rules) {
            (Err(reason), _) => Exposure::Hidden(reason),
            (Ok(query), Some(rules)) if rules.reshapes() => {
                let verdicts = tables::stated_verdicts(query.columns.iter(), rules);
                tables::restricted(Some(query), verdicts, rules)
            }
            (Ok(query), _) => Exposure::View(query),
        };
        plan.decide(&view.name, exposure, restricted_by);
    }
    Ok(())
}

/// Call last: a stored view cannot read one of these.
pub fn decide_policy_views(connection: &Connection, policy: &Policy, plan: &mut Plan) -> Result<()> {
    let mut nodes = Vec::new();
    for (name, view) in &policy.views {
        if plan.add_hidden_policy_view(name, "is defined on itself") {
            nodes.push((name.as_str(), names_read(&view.sql)));
        }
    }
    let no_rules = TableRules::default();
    for at in sources_first(&nodes) {
        let (name, sources) = &nodes[at];
        let rules = policy.rules_for(name).unwrap_or(&no_rules);
        let select = rule_sql(without_final_semicolons(&policy.views[*name].sql));
        let exposure = match or_sql_error(rehearse(connection, plan, "", &select))? {
            _ if rules.hidden => Exposure::Hidden("hidden by the policy".into()),
            Err(cause) => Exposure::Hidden(cause),
            Ok(columns) => {
                // An expression without an alias is called by its text.
                let as_written =
                    |name: &String| without_reserved_name(name).replace(VARIABLE_FUNCTION, "variable");
                let columns: Vec<String> = columns.iter().map(as_written).collect();
                let verdicts = tables::stated_verdicts(columns.iter(), rules);
                tables::restricted(Some(Query { columns, select }), verdicts, rules)
            }
        };
        plan.decide(name, exposure, plan.restricted_behind(sources));
    }
    Ok(())
}

/// The view's definition, or why it must be hidden.
fn stored_query(
    connection: &Connection,
    catalog: &Catalog,
    view: &Object,
    restricted_by: &BTreeSet<String>,
    plan: &Plan,
) -> Result<std::result::Result<Query, String>> {
    let definition = view.definition();
    let Some(keyword) = tokens(definition).find(|token| token.is("AS")) else {
        return Ok(Err("is not valid SQL".into()));
    };
    let (column_list, select) = (&definition[..keyword.start], &definition[keyword.end()..]);
    if screen(definition).is_err() {
        return Ok(Err("reads SQLite's schema table".into()));
    }
    let all: Vec<Token> = tokens(select).collect();
    if all
        .windows(2)
        .any(|call| call[0].name().is_some_and(|name| is_rule_function(&name)) && call[1].is("("))
    {
        return Ok(Err("calls a function that only the policy's rules may".into()));
    }
    if admission::check_expression(select).is_err() || tokens(column_list).any(|token| token.is(";")) {
        return Ok(Err("is not valid SQL".into()));
    }
    let Some(qualifiers) = main_qualifiers(select, catalog) else {
        return Ok(Err("gives one name to a table and to a WITH clause".into()));
    };
    let select = rewrite(select, |token| qualifiers.contains(&token.start).then(|| " ".into()));
    if let Some(change) = rebinding::change_in_view(&select, restricted_by, plan) {
        return Ok(Err(change));
    }
    Ok(match or_sql_error(rehearse(connection, plan, column_list, &select))? {
        Ok(columns) => Ok(Query { columns, select }),
        Err(cause) => Err(format!("reads something that is hidden or missing ({cause})")),
    })
}

/// Compiles `select` as if the plan were in force, and returns its columns. `WITH` clauses stand in
/// for the tables that the plan changes, so the connection stays as it is.
fn rehearse(connection: &Connection, plan: &Plan, column_list: &str, select: &str) -> Result<Vec<String>> {
    let names: BTreeSet<String> = names_read(select).iter().map(|name| name.to_ascii_lowercase()).collect();
    let mut clauses = String::new();
    for entry in names.iter().filter_map(|name| plan.entry(name)) {
        let columns: Vec<&String> = match &entry.exposure {
            Exposure::Whole | Exposure::Rebuilt => continue,
            Exposure::Hidden(_) => {
                clauses += &format!(
                    "{} AS (SELECT * FROM {}), ",
                    quote(&entry.name),
                    quote(&missing_name(&entry.name))
                );
                continue;
            }
            Exposure::View(query) => query.columns.iter().collect(),
            Exposure::Restricted(restriction) => restriction.shown_columns().map(|(name, _)| name).collect(),
        };
        let nulls: Vec<String> = columns.iter().map(|name| format!("NULL AS {}", quote(name))).collect();
        clauses += &format!("{} AS (SELECT {}), ", quote(&entry.name), nulls.join(", "));
    }
    let own = quote(&helper_name("view"));
    let sql = format!("WITH {clauses}{own} {column_list}\nAS ({select}\n) SELECT * FROM {own}");
    let statement = connection.compile(Author::Server, &sql)?;
    Ok(statement.column_names().map(String::from).collect())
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
