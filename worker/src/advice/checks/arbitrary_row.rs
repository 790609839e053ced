//! The check `arbitrary-row`: a result that depends on which of several rows SQLite happens to
//! take.
//!
//! ```sql
//! -- Two customers are called Ann, and only one's orders are found.
//! SELECT * FROM orders WHERE customer_id = (SELECT id FROM customers WHERE name = 'Ann');
//! -- The status is that of any one of the customer's orders.
//! SELECT customer_id, status, count(*) FROM orders GROUP BY customer_id;
//! -- Several products share the highest price.
//! SELECT name FROM products ORDER BY price DESC LIMIT 1;
//! ```

use std::{collections::HashSet, ops::ControlFlow};

use shop_sql_syntax::{
    SqlPrinter,
    tree::{Expr, ExprKind, QueryRole, ResolvedQuery},
};

use super::{
    check_names::ARBITRARY_ROW_CHECK,
    context::{CheckContext, suggest_replacement},
    probe_sql::short_literal_sql,
    probes::{ProbeResult, encode_first_columns},
    sites::{ExprSite, SelectSite},
};

/// To find the end of a tie in `ORDER BY`, a probe reads at most this many rows beyond the `LIMIT`.
const MAX_ROWS_BEYOND_LIMIT: usize = 1000;

/// Warns where a query's result depends on which of several rows SQLite happens to take.
pub fn check_arbitrary_rows(context: &CheckContext) {
    for site in context.sites_without_warning() {
        check_multi_row_scalar_subquery(context, site);
        check_ungrouped_column(context, site);
    }
    for scope in &context.sites.selects {
        check_tie_at_limit(context, scope);
    }
}

/// Warns of a subquery that is used as one value but gives several, of which SQLite takes the
/// first.
fn check_multi_row_scalar_subquery(context: &CheckContext, site: &ExprSite) {
    let ExprKind::Scalar(subquery) = site.expr.op else { return };
    let subquery = &context.tree.queries[subquery];
    let Some(scope) = context.sites.first_select_of(subquery) else { return };
    let select_has_one_row = if scope.is_grouped {
        scope.select.groups.is_empty()
    } else {
        context.multi_row_sources(scope.select, &[], &[]).is_empty()
    };
    let chooses_its_row = !subquery.limit.is_empty() || !subquery.order.is_empty();
    if (select_has_one_row && subquery.arms.len() == 1) || chooses_its_row {
        return;
    }

    let sql = SqlPrinter::new(context.tree).query_sql(subquery);
    let two_values = format!("WITH found(v) AS ({sql}) SELECT DISTINCT v FROM found LIMIT 2");
    let probe = format!(
        "SELECT group_concat({}, ' and ') FROM ({two_values}) HAVING count(*) = 2",
        short_literal_sql("v")
    );
    let ProbeResult::Found(examples) = context.probe_in_scope(scope, &probe) else { return };
    let evidence =
        format!("has several values, such as {examples}, and SQLite takes only the first");

    if let Some(comparison) = site.parent_expr()
        && let ExprKind::Infix(operator @ ("=" | "<>")) = comparison.op
        && let [subject, right] = &comparison.args[..]
        && site.is_same_node(right)
    {
        let membership = if operator == "=" { "IN" } else { "NOT IN" };
        let fixed = format!("{} {membership} ({sql})", context.operand_sql(subject));
        context.warn(ARBITRARY_ROW_CHECK, comparison, &evidence, &suggest_replacement(&fixed));
    } else {
        let fix = "Aggregate them, or choose one with ORDER BY and LIMIT 1.";
        context.warn(ARBITRARY_ROW_CHECK, site.expr, &evidence, fix);
    }
}

/// Warns of a column in a grouped query that is neither grouped by nor aggregated, and that has
/// several values within one group.
fn check_ungrouped_column(context: &CheckContext, site: &ExprSite) {
    let ExprKind::Column(column) = &site.expr.op else { return };
    let select = site.scope.select;
    let is_grouped_by = |part: &ExprSite| {
        select.groups.iter().any(|term| term.without_wrappers() == part.expr.without_wrappers())
    };
    if !site.is_evaluated_per_group() || is_grouped_by(site) || site.ancestors().any(is_grouped_by)
    {
        return;
    }
    // Beside a lone `min` or `max`, SQLite takes the row that has that value.
    if has_single_min_or_max(context, site.scope.query)
        || !context.multi_row_sources(select, &[], &select.groups).contains(&column.source)
    {
        return;
    }

    let name = context.sql_of(site.expr);
    let least = format!("min({name})");
    let greatest = format!("max({name})");
    let both =
        format!("{} || ' and ' || {}", short_literal_sql(&least), short_literal_sql(&greatest));
    let varies = format!("{least} <> {greatest}");
    let ProbeResult::Found(values) = context.find_example_group(site, &both, &varies) else {
        return;
    };
    let evidence = format!("varies within a group, as {values} do, and SQLite takes any one row's");
    let groups = context.sql_list(select.groups.iter().chain([site.expr]));
    let fix = format!("Aggregate it, or write: GROUP BY {groups}");
    context.warn(ARBITRARY_ROW_CHECK, site.expr, &evidence, &fix);
}

/// Whether a query has exactly one aggregate `min` or `max`, however often that one is written.
fn has_single_min_or_max(context: &CheckContext, query: &ResolvedQuery) -> bool {
    let nodes = context.tree.expressions(query).flat_map(Expr::subexpressions);
    let calls: Vec<&Expr> =
        nodes.filter(|node| node.is_aggregate() && node.is_call_of(&["min", "max"])).collect();
    !calls.is_empty() && calls.iter().all(|call| *call == calls[0])
}

/// Warns of a `LIMIT` that keeps some rows and drops others which `ORDER BY` ranks the same.
fn check_tie_at_limit(context: &CheckContext, scope: &SelectSite) {
    let query = scope.query;
    let Some(limit) = query.limit.first() else { return };
    if query.order.iter().any(|sort| context.has_warning_about(&sort.expr)) {
        return;
    }
    let offset = query.limit.get(1).map_or(Some(0.0), |offset| context.constant_number(offset));
    let (Some(offset), Some(row_limit)) = (offset, context.constant_number(limit)) else { return };
    if row_limit < 1.0 || !order_may_have_ties(context, scope) {
        return;
    }
    let skipped_rows = offset as usize;
    let last_kept_row = skipped_rows.saturating_add(row_limit as usize);
    let Some(tie) = find_tie_across_limit(context, scope, last_kept_row) else { return };

    let evidence = format!(
        "cuts through a tie, and leaves out {} of the rows that sort alike",
        tie.last_tied_row - last_kept_row
    );
    let fix = if tie.may_go_on {
        "Add a term to ORDER BY that decides between them.".into()
    } else {
        format!(
            "Add a term to ORDER BY that decides between them, or keep them all: LIMIT {}",
            tie.last_tied_row - skipped_rows
        )
    };
    let label = format!("LIMIT {}", context.sql_of(limit));
    context.warn_with_label(ARBITRARY_ROW_CHECK, limit, &label, &evidence, &fix);
}

/// Whether a `SELECT` has an `ORDER BY` that may rank two rows the same, where that could matter.
/// Ties do not matter in a random order or under `EXISTS`, and a compound query is not examined.
fn order_may_have_ties(context: &CheckContext, scope: &SelectSite) -> bool {
    let query = scope.query;
    let sort_keys: Vec<Expr> = query.order.iter().map(|sort| sort.expr.clone()).collect();
    let is_random =
        sort_keys.iter().flat_map(Expr::subexpressions).any(|node| node.is_call_of(&["random"]));
    if sort_keys.is_empty() || is_random || query.arms.len() > 1 || query.role == QueryRole::Exists
    {
        return false;
    }
    if scope.is_grouped {
        let is_sorted_by = |term: &Expr| {
            sort_keys.iter().any(|key| key.without_wrappers() == term.without_wrappers())
        };
        !scope.select.groups.iter().all(is_sorted_by)
    } else {
        !context.multi_row_sources(scope.select, &[], &sort_keys).is_empty()
    }
}

/// A run of different rows that `ORDER BY` ranks the same, and that a `LIMIT` cuts in two.
struct TieAcrossLimit {
    /// The number, from 1, of the last row of the sorted result that was seen to be in the tie.
    last_tied_row: usize,
    /// Whether the probe stopped before it saw where the tie ends.
    may_go_on: bool,
}

/// Reads the sorted rows of a `SELECT` past its `LIMIT`, to see whether the rows after the row
/// numbered `last_kept_row` rank the same as that row does.
fn find_tie_across_limit(
    context: &CheckContext,
    scope: &SelectSite,
    last_kept_row: usize,
) -> Option<TieAcrossLimit> {
    let select = scope.select;
    let order = &scope.query.order;
    let max_rows = last_kept_row.saturating_add(MAX_ROWS_BEYOND_LIMIT);
    // The probe gives the sort keys, and then the query's own results.
    let results = select.results.iter().map(|output| &output.expr);
    let columns: Vec<&Expr> = order.iter().map(|sort| &sort.expr).chain(results).collect();
    let mut order_by_number = Vec::new();
    for (index, sort) in order.iter().enumerate() {
        order_by_number.push(format!("{}{}", index + 1, sort.direction_sql()));
    }
    let probe = format!(
        "SELECT {}{}{}{} ORDER BY {} LIMIT {max_rows}",
        if select.is_distinct { "DISTINCT " } else { "" },
        context.sql_list(columns.iter().copied()),
        context.row_source_sql(select),
        context.grouping_sql(select, &[]),
        order_by_number.join(", "),
    );

    let mut current_sort_key = Vec::new();
    let mut rows_with_current_key = HashSet::new();
    let mut rows_read = 0;
    let end = context.probes.scan_rows(&probe, |row| {
        let sort_key = encode_first_columns(row, order.len());
        if sort_key != current_sort_key {
            if rows_read >= last_kept_row {
                return ControlFlow::Break(());
            }
            current_sort_key = sort_key;
            rows_with_current_key.clear();
        }
        rows_with_current_key.insert(encode_first_columns(row, columns.len()));
        rows_read += 1;
        ControlFlow::Continue(())
    });

    // Among rows that are alike in every column, it makes no difference which are kept.
    if rows_read <= last_kept_row || rows_with_current_key.len() <= 1 {
        return None;
    }
    let may_go_on = end == ProbeResult::OutOfBudget || rows_read == max_rows;
    Some(TieAcrossLimit { last_tied_row: rows_read, may_go_on })
}
