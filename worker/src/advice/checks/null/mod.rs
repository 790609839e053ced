//! The check `null`: a NULL that empties a `NOT IN`, is compared with `=`, sorts into the rows that
//! `LIMIT` keeps, or drops a row from a sum.
//!
//! ```sql
//! -- No row at all, if any order's customer_id is NULL.
//! SELECT * FROM customers WHERE id NOT IN (SELECT customer_id FROM orders);
//! -- Never true.
//! SELECT * FROM orders WHERE shipped_at = NULL;
//! -- A product without a price, and not the cheapest one.
//! SELECT * FROM products ORDER BY price LIMIT 1;
//! -- Without the price of each order whose freight is NULL.
//! SELECT sum(price + freight) FROM orders;
//! ```

mod dropped_values;

use shop_sql_ipc::argument::ParameterValue;
use shop_sql_syntax::{
    SqlPrinter,
    tree::{Expr, ExprKind, ResolvedQuery},
};

use super::{
    check_names::NULL_CHECK,
    context::{CheckContext, suggest_replacement},
    probes::ProbeResult,
    sites::{ExprSite, SqlClause},
};

/// Warns where a NULL makes a condition never true, takes a place among the rows that `LIMIT`
/// keeps, or drops a row's other values from a sum.
pub fn check_null_handling(context: &CheckContext) {
    for site in context.sites_without_warning() {
        check_not_in_with_null(context, site);
        check_equality_with_null(context, site);
        check_null_sorting_first(context, site);
        dropped_values::check_null_operand_in_sum(context, site);
    }
}

/// Whether `expr` is the literal `NULL`, or a parameter whose value is NULL.
fn is_constant_null(context: &CheckContext, expr: &Expr) -> bool {
    context.constant_value(expr) == Some(ParameterValue::Null)
}

/// Warns of a `NOT IN` whose list or subquery holds a NULL, which makes it never true.
fn check_not_in_with_null(context: &CheckContext, site: &ExprSite) {
    if !site.is_negated() {
        return;
    }
    let [subject, listed @ ..] = &site.expr.args[..] else { return };
    let list_without_null = match site.expr.op {
        ExprKind::InList if listed.iter().any(|value| is_constant_null(context, value)) => {
            context.sql_list(listed.iter().filter(|value| !is_constant_null(context, value)))
        }
        ExprKind::InQuery(subquery) => {
            let subquery = &context.tree.queries[subquery];
            if !subquery_gives_null(context, subquery) {
                return;
            }
            subquery_without_nulls_sql(context, subquery)
        }
        _ => return,
    };
    let fixed = format!("{} NOT IN ({list_without_null})", context.operand_sql(subject));
    let is_correlated =
        |query| !context.tree.outer_columns(&context.tree.queries[query]).is_empty();
    let evidence = if site.expr.subquery().is_some_and(is_correlated) {
        "is never true for a row whose list holds a NULL, and some row's list does"
    } else {
        "is never true, because its list holds a NULL"
    };
    context.warn(NULL_CHECK, site.expr_with_not(), evidence, &suggest_replacement(&fixed));
}

/// Whether a subquery of one column gives a NULL. A probe is run unless the query's text rules that
/// out.
fn subquery_gives_null(context: &CheckContext, subquery: &ResolvedQuery) -> bool {
    let select = &subquery.arms[0];
    let [result] = &select.results[..] else { return false };
    let has_condition_on_result = select
        .filter
        .iter()
        .flat_map(|filter| filter.split_at_operator("AND"))
        .any(|term| rules_out_null(term, &result.expr));
    if subquery.arms.len() == 1 && (has_condition_on_result || !context.may_be_null(&result.expr)) {
        return false;
    }
    let Some(scope) = context.sites.first_select_of(subquery) else { return false };
    let sql = SqlPrinter::new(context.tree).query_sql(subquery);
    let probe = format!("WITH list(v) AS ({sql}) SELECT 1 FROM list WHERE v IS NULL LIMIT 1");
    context.finds_row_anywhere(scope, &probe)
}

/// Whether `condition` plainly cannot be true where `value` is NULL.
fn rules_out_null(condition: &Expr, value: &Expr) -> bool {
    let is_strict = match condition.op {
        ExprKind::Infix("IS NOT") => condition.args[1].op == ExprKind::Null,
        ExprKind::Infix("IS") => false,
        ExprKind::Infix("LIKE" | "GLOB") => true,
        _ => condition.is_comparison(),
    };
    is_strict && condition.args[0] == *value
}

/// Rewrites a subquery of one column so that it leaves out its NULLs.
fn subquery_without_nulls_sql(context: &CheckContext, subquery: &ResolvedQuery) -> String {
    let select = &subquery.arms[0];
    if subquery.arms.len() > 1 || select.is_grouped() || !subquery.limit.is_empty() {
        let sql = SqlPrinter::new(context.tree).query_sql(subquery);
        return format!("WITH list(v) AS ({sql}) SELECT v FROM list WHERE v IS NOT NULL");
    }
    let value = context.operand_sql(&select.results[0].expr);
    let tables = SqlPrinter::new(context.tree).joins_sql(select);
    let filter = match &select.filter {
        Some(filter) => format!("{} AND ", context.operand_sql(filter)),
        None => String::new(),
    };
    format!("SELECT {value}{tables} WHERE {filter}{value} IS NOT NULL")
}

/// Warns of `x = NULL` and `x <> NULL`, which are never true.
fn check_equality_with_null(context: &CheckContext, site: &ExprSite) {
    let fixed_operator = match site.expr.op {
        ExprKind::Infix("=") => "IS",
        ExprKind::Infix("<>") => "IS NOT",
        _ => return,
    };
    let (subject, null) = match &site.expr.args[..] {
        [left, right] if is_constant_null(context, right) => (left, right),
        [left, right] if is_constant_null(context, left) => (right, left),
        _ => return,
    };
    // In `:name IS NULL OR name = :name` the author has allowed for the NULL.
    let tests_for_the_null =
        |node: &Expr| matches!(node.op, ExprKind::Infix("IS" | "IS NOT")) && node.args[0] == *null;
    if context.tree.all_subexpressions().any(tests_for_the_null) {
        return;
    }
    let fixed =
        format!("{} {fixed_operator} {}", context.operand_sql(subject), context.sql_of(null));
    let evidence = "is never true, since nothing is equal or unequal to NULL";
    context.warn(NULL_CHECK, site.expr, evidence, &suggest_replacement(&fixed));
}

/// Warns of `ORDER BY x LIMIT n` where `x` is NULL in some rows. SQLite sorts those rows first, so
/// they push out the rows with the least values.
fn check_null_sorting_first(context: &CheckContext, site: &ExprSite) {
    let query = site.scope.query;
    let select = site.scope.select;
    let Some(first_sort) = query.order.first() else { return };
    let [limit, offset @ ..] = &query.limit[..] else { return };
    let skips_rows = offset.iter().any(|rows| context.constant_number(rows) != Some(0.0));
    let sorts_nulls_first_by_default = site.clause == SqlClause::OrderBy
        && site.is_same_node(&first_sort.expr)
        && !first_sort.descending
        && first_sort.nulls_first.is_none();
    if skips_rows || !sorts_nulls_first_by_default {
        return;
    }
    let has_condition_on_value =
        select.conditions().any(|term| term.args.first() == Some(site.expr.without_alias()));
    if has_condition_on_value || !context.may_be_null(site.expr) {
        return;
    }

    let value = context.operand_sql(site.expr);
    if !context.find_example(site, "1", &format!("{value} IS NULL")).is_found() {
        return;
    }
    let clauses = context.row_source_sql(select) + &context.grouping_sql(select, &[]);
    let row_beyond_limit =
        format!("SELECT 1 FROM (SELECT {value}{clauses}) LIMIT 1 OFFSET {}", context.sql_of(limit));
    if context.probe_in_scope(&site.scope, &row_beyond_limit) == ProbeResult::NotFound {
        return;
    }
    context.warn_with_label(
        NULL_CHECK,
        site.expr,
        &format!("ORDER BY {value}"),
        "is NULL in some rows, which sort first, so LIMIT keeps them before any other",
        &suggest_replacement(&format!("ORDER BY {value} NULLS LAST")),
    );
}
