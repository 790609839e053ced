//! Decides which views are shown. A view is shown only if it means the same on what the agent sees as on the real tables.

use shop_sql_config::{Policy, TableRules};
use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind, SchemaObject},
    connection::{GuardedConnection, SqlAuthor},
    error::{Result, catch_sql_error},
    reserved::{VARIABLE_FUNCTION, is_rule_function, without_reserved_schema},
};
use shop_sql_syntax::{
    admission, create,
    names::is_rowid_name,
    token::{tokens, without_final_semicolons},
    without_main_qualifiers,
};

use super::{
    dependency_order::{DependencyNode, dependency_order},
    entries::VisibilityPlan,
    entry::{Exposure, RestrictedRowOrder, Restriction, ViewQuery},
    meaning::CheckedQuery,
    objection::QueryObjection,
    resolver::RuleResolver,
    rule_sql::{MAIN_FOR_UNRESTRICTED, plain_names_in_query, refuse_reserved_names, rule_sql},
    tables::{CandidateToShow, restricted_or_hidden, verdicts_from_rules},
    trial_compile::QueryToCheck,
    view_order::safe_row_order,
};

/// Decides how much the agent sees of each stored view among `candidates`. All tables must have been decided.
pub fn decide_stored_views(
    connection: &GuardedConnection,
    catalog: &Catalog,
    candidates: &[CandidateToShow],
    plan: &mut VisibilityPlan,
) -> Result<()> {
    let mut views = Vec::new();
    let mut nodes = Vec::new();
    for candidate in candidates.iter().filter(|candidate| candidate.object.kind == ObjectKind::View)
    {
        let reads = plain_names_in_query(candidate.object.columns_and_query().1);
        nodes.push(DependencyNode { name: &candidate.object.name, names_read: reads });
        views.push(candidate);
    }
    for position in dependency_order(&nodes) {
        let view = views[position].object;
        let rules = views[position].rules.filter(|rules| rules.withholds_part_of_table());
        let sources = nodes[position].names_read.clone();
        let resolver = RuleResolver { connection, catalog, plan };
        let exposure = stored_view_exposure(resolver, view, rules, &sources)?;
        plan.set_exposure(&view.name, exposure, sources);
    }
    Ok(())
}

/// Adds the policy's `[views]` to the plan, and decides each. Call this after the stored views are decided, so that
/// no stored view can read one of these.
pub fn decide_policy_views(
    connection: &GuardedConnection,
    catalog: &Catalog,
    policy: &Policy,
    plan: &mut VisibilityPlan,
) -> Result<()> {
    let mut selects = Vec::new();
    let mut nodes = Vec::new();
    for (name, view) in &policy.views {
        // The fit check reports a view whose name the database already uses.
        if plan.entry(name).is_some() {
            continue;
        }
        plan.add_hidden_policy_view(name, "is defined on itself.");
        let select = rule_sql(without_final_semicolons(&view.sql));
        nodes.push(DependencyNode { name, names_read: plain_names_in_query(&select) });
        selects.push(select);
    }
    for position in dependency_order(&nodes) {
        let DependencyNode { name, names_read: reads } = &nodes[position];
        let resolver = RuleResolver { connection, catalog, plan };
        let exposure = policy_view_exposure(resolver, policy, name, &selects[position])?;
        plan.set_exposure(name, exposure, reads.clone());
    }
    Ok(())
}

/// Decides how much the agent sees of the view that the policy calls `name` and defines as `select`.
fn policy_view_exposure(
    resolver: RuleResolver,
    policy: &Policy,
    name: &str,
    select: &str,
) -> Result<Exposure> {
    let no_rules = TableRules::default();
    let rules = policy.rules_for(name).unwrap_or(&no_rules);
    let query =
        QueryToCheck { author: SqlAuthor::Policy, sql: select, column_list: "", rule_of: None };
    let outcome = resolver.check_meaning(query)?;
    if rules.hidden {
        return Ok(Exposure::Hidden("hidden by the policy".into()));
    }
    let mut checked = match outcome {
        Ok(checked) => checked,
        Err(objection) => return Ok(Exposure::Hidden(objection.message_with_cure())),
    };
    for result in &mut checked.results {
        result.name = without_internal_names(&result.name);
    }
    let mut restriction = view_restriction(select, &checked, rules);
    if !policy.restricts_data() {
        restriction.row_order = RestrictedRowOrder::AsQueryGives;
    }
    Ok(restricted_or_hidden(restriction))
}

/// Takes the server's own schema and function names out of a result column's name. SQLite calls an expression
/// without an alias by its text, and the server has rewritten that text.
fn without_internal_names(column_name: &str) -> String {
    without_reserved_schema(column_name)
        .replace(&format!("{MAIN_FOR_UNRESTRICTED}."), "")
        .replace(VARIABLE_FUNCTION, "variable")
}

/// Decides how much the agent sees of a stored `view`, which has these `rules` of its own and reads `sources`.
fn stored_view_exposure(
    resolver: RuleResolver,
    view: &SchemaObject,
    rules: Option<&TableRules>,
    sources: &[String],
) -> Result<Exposure> {
    if let Some(reason) = reason_to_distrust_text(view) {
        return Ok(Exposure::Hidden(reason.into()));
    }
    let (column_list, stored_select) = view.columns_and_query();
    let Some(select) = without_main_qualifiers(stored_select) else {
        return Ok(Exposure::Hidden("gives one name to a table and to a WITH clause".into()));
    };
    let query =
        QueryToCheck { author: SqlAuthor::Server, sql: &select, column_list, rule_of: None };
    if rules.is_none() && resolver.plan.restricted_tables_reached(sources).is_empty() {
        return untouched_view_exposure(resolver, view, query);
    }
    let mut checked = match resolver.check_meaning(query)? {
        Ok(checked) => checked,
        Err(objection) => return Ok(Exposure::Hidden(objection.reason_to_hide_view())),
    };
    let trial_names = checked.results.iter().map(|result| result.name.clone()).collect();
    let names = match catch_sql_error(stored_view_column_names(resolver, view, trial_names))? {
        Ok(names) => names,
        Err(cause) => return Ok(hidden_for_compile_error(cause)),
    };
    for (result, name) in checked.results.iter_mut().zip(names) {
        result.name = name;
    }
    Ok(match rules {
        Some(rules) => restricted_or_hidden(view_restriction(&select, &checked, rules)),
        None => Exposure::View(to_view_query(&select, &checked)),
    })
}

/// Returns why a stored view's text must not be compiled with the server's rights, or `None` if it may be. The
/// file's author wrote that text.
fn reason_to_distrust_text(view: &SchemaObject) -> Option<&'static str> {
    let (column_list, select) = view.columns_and_query();
    if refuse_reserved_names(view.definition()).is_err() {
        return Some("reads SQLite's schema table");
    }
    if create::called_functions(select).iter().any(|name| is_rule_function(name)) {
        return Some("calls a function that only the policy's rules may");
    }
    let ends_the_statement = tokens(column_list).any(|token| token.is(";"));
    if admission::check_expression(select).is_err() || ends_the_statement {
        return Some("is not valid SQL");
    }
    None
}

/// Decides a stored view that has no rules and reads nothing restricted. Such a view is shown if it compiles
/// without the hidden tables.
fn untouched_view_exposure(
    resolver: RuleResolver,
    view: &SchemaObject,
    query: QueryToCheck,
) -> Result<Exposure> {
    let names = resolver
        .trial_compile(query)
        .and_then(|trial| stored_view_column_names(resolver, view, trial.result_names));
    Ok(match catch_sql_error(names)? {
        Ok(columns) => Exposure::View(ViewQuery {
            real_columns: columns.clone(),
            columns,
            select: query.sql.into(),
            operands: Vec::new(),
        }),
        Err(cause) => hidden_for_compile_error(cause),
    })
}

/// The exposure of a stored view that is hidden because compiling it failed with the message `cause`.
fn hidden_for_compile_error(cause: String) -> Exposure {
    Exposure::Hidden(QueryObjection::DoesNotCompile(cause).reason_to_hide_view())
}

/// The names of a stored view's columns, given `trial_names`, which its query has when compiled as a `WITH` clause.
///
/// The names differ in two cases. A view calls `SELECT oid` after the table's integer key, or else `rowid`, and it calls
/// `likely(x)` just `x`. Under another name, a rule that reads the column would find an outer query's column instead.
fn stored_view_column_names(
    resolver: RuleResolver,
    view: &SchemaObject,
    trial_names: Vec<String>,
) -> Result<Vec<String>> {
    // "likel" is in `likely`, `unlikely` and `likelihood`.
    let may_differ =
        |name: &String| is_rowid_name(name) || name.to_ascii_lowercase().contains("likel");
    if !trial_names.iter().any(may_differ) {
        return Ok(trial_names);
    }
    let columns = resolver.connection.stored_columns(&view.name)?;
    Ok(columns.into_iter().map(|column| column.name).collect())
}

/// Makes the plan's record of a view's query, from its text `select` and what checking that text found.
fn to_view_query(select: &str, checked: &CheckedQuery) -> ViewQuery {
    let mut columns = Vec::new();
    let mut real_columns = Vec::new();
    for result in &checked.results {
        real_columns.push(result.name.clone());
        if !result.is_hidden {
            columns.push(result.name.clone());
        }
    }
    ViewQuery { columns, real_columns, select: select.into(), operands: checked.operands.clone() }
}

/// Applies a view's own `rules` to the result of its query `select`.
fn view_restriction(select: &str, checked: &CheckedQuery, rules: &TableRules) -> Restriction {
    let query = to_view_query(select, checked);
    let columns = verdicts_from_rules(query.columns.iter(), rules);
    let row_order = safe_row_order(checked, &columns, rules);
    Restriction { query: Some(query), columns, row_filter: rules.rows.clone(), row_order }
}
