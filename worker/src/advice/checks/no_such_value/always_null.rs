//! Finds a column or a JSON path that the query relies on, and that is NULL in every row.

use shop_sql_syntax::{
    names::{nearest_name, string_literal},
    tree::{Expr, ExprKind},
};

use super::one_column::{SingleColumnExpr, is_about_one_row};
use crate::advice::checks::{
    check_names::NO_SUCH_VALUE_CHECK,
    context::{CheckContext, suggest_replacement},
    probes::ProbeResult,
    sites::{ExprSite, SqlClause},
};

/// The most keys of a column's JSON objects that a warning lists.
const MAX_LISTED_JSON_KEYS: usize = 10;

/// Warns if a column or a JSON path that the query relies on is NULL in every row of its table. A
/// probe is run only if the column's sample has no value, or lacks the JSON key.
pub fn check_always_null(context: &CheckContext, site: &ExprSite) {
    let is_json_path = matches!(site.expr.op, ExprKind::Infix("->" | "->>"))
        || (site.expr.is_call_of(&["json_extract"]) && site.expr.args.len() == 2);
    let is_worth_examining = if is_json_path {
        may_have_given_null(context, site)
    } else {
        is_relied_on_nullable_column(context, site)
    };
    if !is_worth_examining || site.ancestors().any(|ancestor| allows_for_null(ancestor.expr)) {
        return;
    }
    let Some(value) = SingleColumnExpr::from_expr(context, site.expr) else { return };
    let traits = context.column_traits(&value.column);
    let sampled_keys = &traits.json_keys;
    let path = site.expr.args.get(1).and_then(|path| context.constant_text(path));
    let key = path.as_deref().map(|path| path.strip_prefix("$.").unwrap_or(path));
    let sample_has_only_nulls = match key {
        Some(key) => !sampled_keys.iter().any(|sampled| sampled == key),
        None => !is_json_path && traits.sample_is_all_null,
    };
    if !sample_has_only_nulls
        || (is_about_one_row(context, site) && !value.is_in_small_table(context))
    {
        return;
    }

    let similar_key =
        key.and_then(|key| nearest_name(key, sampled_keys.iter().map(String::as_str)));
    let table = value.column.table.quoted_name();
    let any_value = format!("SELECT 1 FROM {table} WHERE {} IS NOT NULL LIMIT 1", value.sql);
    let extent = match context.probes.first_value(&any_value) {
        ProbeResult::NotFound => {
            let any_row = context.probes.first_value(&format!("SELECT 1 FROM {table} LIMIT 1"));
            if !any_row.is_found() {
                return;
            }
            ""
        }
        ProbeResult::OutOfBudget if similar_key.is_some() => " that was read",
        ProbeResult::OutOfBudget | ProbeResult::Found(_) => return,
    };

    let evidence = format!("is NULL in every row of {}{extent}", value.column.table.display_name());
    let fix = if let Some(similar_key) = similar_key {
        let fixed_path = (&site.expr.args[1], string_literal(&format!("$.{similar_key}")));
        suggest_replacement(&context.sql_replacing(site.expr, &[fixed_path]))
    } else if sampled_keys.is_empty() {
        "The data is elsewhere, or not in this database.".into()
    } else {
        let listed = &sampled_keys[..sampled_keys.len().min(MAX_LISTED_JSON_KEYS)];
        format!("Its commonest keys are: {}.", listed.join(", "))
    };
    context.warn(NO_SUCH_VALUE_CHECK, site.expr, &evidence, &fix);
}

/// Whether an expression may have been NULL when the query ran. Only a whole result column is known
/// not to have been, if the query gave rows without a NULL.
fn may_have_given_null(context: &CheckContext, site: &ExprSite) -> bool {
    let is_whole_result = site.clause == SqlClause::ResultColumns && site.parent.is_none();
    !is_whole_result || context.query_found_nothing() || context.result_may_have_null()
}

/// Whether `site` is a column that may hold NULL, and that the query compares, aggregates or groups
/// by.
fn is_relied_on_nullable_column(context: &CheckContext, site: &ExprSite) -> bool {
    if !matches!(site.expr.op, ExprKind::Column(_)) {
        return false;
    }
    let is_relied_on = match site.parent_expr() {
        Some(parent) if parent.is_aggregate() => !parent.is_call_of(&["count"]),
        Some(parent) => parent.is_comparison() || parent.op == ExprKind::Infix("LIKE"),
        None => site.clause == SqlClause::GroupBy,
    };
    is_relied_on
        && context.table_column(site.expr).is_some_and(|column| !column.declaration().not_null)
}

/// Whether an expression shows that its author expects a NULL among its operands. A JSON operator
/// also counts, so that only the outermost of a chain of paths is examined.
fn allows_for_null(expr: &Expr) -> bool {
    matches!(expr.op, ExprKind::Infix("IS" | "IS NOT" | "OR" | "->" | "->>"))
        || expr.is_call_of(&["coalesce", "ifnull"])
}
