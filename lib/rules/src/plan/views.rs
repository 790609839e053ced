//! Views. One is shown only if it means the same on what the agent sees as on the real tables.

use shop_sql_config::{Policy, TableRules};
use shop_sql_sqlite::{
    catalog::{Catalog, Object},
    connection::{Author, Connection},
    error::{Result, or_sql_error},
    reserved::{VARIABLE_FUNCTION, is_rule_function, without_reserved_name},
};
use shop_sql_syntax::{
    admission, create,
    names::is_rowid_name,
    token::{tokens, without_final_semicolons},
    without_main,
};

use super::{
    affinity::ColumnName,
    data::{Exposure, Plan, Query, Restriction, ViewOrder},
    meaning::{Meaning, Objection},
    order::sources_first,
    relations::Relations,
    rowids::DoubtfulRowid,
    rule_sql::{MAIN_FOR_UNRESTRICTED, names_read, rule_sql, screen},
    tables,
    tables::Candidate,
    view_order::order_of,
};

pub fn decide(
    connection: &Connection,
    catalog: &Catalog,
    candidates: &[Candidate],
    plan: &mut Plan,
) -> Result<()> {
    let nodes: Vec<_> = candidates
        .iter()
        .map(|(view, _)| (view.name.as_str(), names_read(view.columns_and_query().1)))
        .collect();
    for at in sources_first(&nodes) {
        let ((view, rules), sources) = (candidates[at], nodes[at].1.clone());
        let rules = rules.filter(|rules| rules.reshapes());
        let is_whole = rules.is_none() && plan.restricted_behind(&sources).is_empty();
        let exposure = stored(Relations { connection, catalog, plan }, view, rules, is_whole)?;
        plan.decide(&view.name, exposure, sources);
    }
    Ok(())
}

/// Call last: a stored view cannot read one of these.
pub fn decide_policy_views(
    connection: &Connection,
    catalog: &Catalog,
    policy: &Policy,
    plan: &mut Plan,
) -> Result<()> {
    let select_of = |name: &str| rule_sql(without_final_semicolons(&policy.views[name].sql));
    let free = policy
        .views
        .keys()
        .filter(|name| plan.add_hidden_policy_view(name, "is defined on itself."));
    let nodes: Vec<_> = free.map(|name| (name.as_str(), names_read(&select_of(name)))).collect();
    let no_rules = TableRules::default();
    for at in sources_first(&nodes) {
        let (name, sources) = nodes[at].clone();
        let (rules, select) = (policy.rules_for(name).unwrap_or(&no_rules), select_of(name));
        let exposure = match (Relations { connection, catalog, plan }).meaning(
            Author::Policy,
            "",
            &select,
            None,
        )? {
            _ if rules.hidden => Exposure::Hidden("hidden by the policy".into()),
            Err(objection) => Exposure::Hidden(objection.with_its_cure()),
            Ok(mut meaning) => {
                // An expression without an alias is called by its text.
                for (name, _) in &mut meaning.results {
                    *name = without_reserved_name(name)
                        .replace(&format!("{MAIN_FOR_UNRESTRICTED}."), "")
                        .replace(VARIABLE_FUNCTION, "variable");
                }
                with_rules(select, &meaning, rules, policy.restricts_data())
            }
        };
        plan.decide(name, exposure, sources);
    }
    Ok(())
}

/// `is_whole` says that no rule touches the view or anything that it reads.
fn stored(
    relations: Relations,
    view: &Object,
    rules: Option<&TableRules>,
    is_whole: bool,
) -> Result<Exposure> {
    let hidden = |reason: &str| Ok(Exposure::Hidden(reason.into()));
    let (column_list, select) = view.columns_and_query();
    if screen(view.definition()).is_err() {
        return hidden("reads SQLite's schema table");
    } else if create::called_functions(select).iter().any(|name| is_rule_function(name)) {
        return hidden("calls a function that only the policy's rules may");
    } else if admission::check_expression(select).is_err()
        || tokens(column_list).any(|token| token.is(";"))
    {
        return hidden("is not valid SQL");
    }
    let Some(select) = without_main(select) else {
        return hidden("gives one name to a table and to a WITH clause");
    };
    let invalid = |cause: String| hidden(&reason_to_hide(Objection::Invalid(cause)));
    if is_whole {
        let rehearsed = relations.rehearse(Author::Server, column_list, &select, None);
        return match or_sql_error(
            rehearsed.and_then(|(names, _)| real_names(relations, view, names)),
        )? {
            Ok(columns) => Ok(Exposure::View(Query {
                real_columns: columns.clone(),
                columns,
                select,
                operands: Vec::new(),
            })),
            Err(cause) => invalid(cause),
        };
    }
    let mut meaning = match relations.meaning(Author::Server, column_list, &select, None)? {
        Ok(meaning) => meaning,
        Err(objection) => return hidden(&reason_to_hide(objection)),
    };
    let rehearsed = meaning.results.iter().map(|(name, _)| name.clone()).collect();
    let names = match or_sql_error(real_names(relations, view, rehearsed))? {
        Ok(names) => names,
        Err(cause) => return invalid(cause),
    };
    for ((name, _), real) in meaning.results.iter_mut().zip(names) {
        *name = real;
    }
    match rules {
        Some(rules) => Ok(with_rules(select, &meaning, rules, true)),
        None => Ok(Exposure::View(query_of(select, &meaning))),
    }
}

/// The names of a stored view's columns, given those that its query has as a `WITH` clause.
///
/// They differ in two cases. A view calls `SELECT oid` after the table's integer key, or else `rowid`, and it calls
/// `likely(x)` just `x`. Under another name, a rule that reads the column would find an outer query's instead.
fn real_names(relations: Relations, view: &Object, rehearsed: Vec<String>) -> Result<Vec<String>> {
    let may_differ =
        |name: &String| is_rowid_name(name) || name.to_ascii_lowercase().contains("likel");
    if !rehearsed.iter().any(may_differ) {
        return Ok(rehearsed);
    }
    Ok(relations
        .connection
        .stored_columns(&view.name)?
        .into_iter()
        .map(|column| column.name)
        .collect())
}

/// Why a stored view is hidden, for `policy explain`.
fn reason_to_hide(objection: Objection) -> String {
    match objection {
        Objection::Invalid(cause) => format!("reads something that is hidden or missing ({cause})"),
        Objection::Unreadable(cause) => {
            format!("could mean something else under the policy: {cause}")
        }
        Objection::NeedsHidden { table, column } => {
            format!("needs {table}.{column}, which is hidden")
        }
        Objection::ComparesDifferently(ColumnName { table, column }) => {
            format!(
                "compares {table}.{column}, which is computed and needs a CAST to compare as on the real tables"
            )
        }
        Objection::MayMeanRowid(DoubtfulRowid { name, table }) => {
            format!("has the name {name}, which could mean the rowid of {table}")
        }
    }
}

fn query_of(select: String, meaning: &Meaning) -> Query {
    let names = |with_hidden: bool| {
        meaning
            .results
            .iter()
            .filter(|(_, is_hidden)| with_hidden || !is_hidden)
            .map(|(name, _)| name.clone())
            .collect()
    };
    Query {
        columns: names(false),
        real_columns: names(true),
        select,
        operands: meaning.operands.clone(),
    }
}

fn with_rules(
    select: String,
    meaning: &Meaning,
    rules: &TableRules,
    is_anything_withheld: bool,
) -> Exposure {
    let query = query_of(select, meaning);
    let columns = tables::stated_verdicts(query.columns.iter(), rules);
    let order = if is_anything_withheld {
        order_of(meaning, &columns, rules.reshapes())
    } else {
        ViewOrder::AsGiven
    };
    tables::restricted(Restriction { query: Some(query), columns, rows: rules.rows.clone(), order })
}
