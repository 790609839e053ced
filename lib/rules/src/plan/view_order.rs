//! Decides how much of its `ORDER BY` a view with rules can keep. Any other order could follow something withheld.

use shop_sql_config::TableRules;
use shop_sql_messages::review::PolicyVisibility;
use shop_sql_syntax::{
    names::quote_name,
    tree::{Expr, ExprKind, QueryTree},
};

use super::{
    entry::{RestrictedRowOrder, SortTerm},
    meaning::CheckedQuery,
    rule_sql::means_agents_table,
};

/// Chooses an order for the rows of a view with rules that tells of nothing withheld, and keeps as much of the
/// view's `ORDER BY` as it can. `verdicts` are those of the view's columns under its own `rules`.
pub fn safe_row_order(
    view: &CheckedQuery,
    verdicts: &[(String, PolicyVisibility)],
    rules: &TableRules,
) -> RestrictedRowOrder {
    let tree = &view.tree;
    let order_by = &tree.root().order;
    let reads_only_visible_data =
        !rules.withholds_part_of_table() && tree.tables().all(means_agents_table);
    // A view without an `ORDER BY` may pass on the order of a view or a subquery that it reads.
    if order_by.is_empty() && reads_only_visible_data {
        return RestrictedRowOrder::AsQueryGives;
    }
    let unmasked = unmasked_results(view, verdicts);
    let column_for = |expr: &Expr| quoted_result_name(tree, &unmasked, expr);
    let is_unmasked_column = |expr: &Expr| column_for(expr).is_some();
    let mut terms = Vec::new();
    for sort in order_by {
        if !is_computable_from(&sort.expr, &is_unmasked_column) {
            if reads_only_visible_data {
                return RestrictedRowOrder::AsQueryGives;
            }
            break;
        }
        // A constant sorts nothing, and SQLite would take it for the number of a result column.
        if !sort.expr.subexpressions().any(is_unmasked_column) {
            continue;
        }
        let value = tree.to_sql_replacing(&sort.expr, &column_for);
        if let Some(nulls_first) = sort.nulls_first {
            terms.push(SortTerm {
                expression: format!("({value}) IS NULL"),
                descending: nulls_first,
            });
        }
        terms.push(SortTerm { expression: value, descending: sort.descending });
    }
    RestrictedRowOrder::ByTermsThenValues(terms)
}

/// The position and the name of each result column of a view's query that the agent sees unmasked.
fn unmasked_results<'a>(
    view: &CheckedQuery,
    verdicts: &'a [(String, PolicyVisibility)],
) -> Vec<(usize, &'a str)> {
    // A result that a `*` gives only on the real tables has no verdict.
    let with_verdicts = view.results.iter().enumerate().filter(|(_, result)| !result.is_hidden);
    let mut unmasked = Vec::new();
    for ((position, _), (name, verdict)) in with_verdicts.zip(verdicts) {
        if *verdict == PolicyVisibility::Visible {
            unmasked.push((position, name.as_str()));
        }
    }
    unmasked
}

/// The quoted name of the result column that `expr` stands for, if that is one of `results`. Each of `results` is a
/// position among the query's result columns, and a name.
fn quoted_result_name(tree: &QueryTree, results: &[(usize, &str)], expr: &Expr) -> Option<String> {
    let arms = &tree.root().arms;
    for &(position, name) in results {
        let is_that_result = match expr.op {
            ExprKind::Result { at, .. } => at == position,
            _ => arms.len() == 1 && arms[0].results[position].expr == *expr,
        };
        if is_that_result {
            return Some(quote_name(name));
        }
    }
    None
}

/// Whether `expr` can be computed from one row of a view, given only the columns for which `is_available` holds.
fn is_computable_from(expr: &Expr, is_available: &dyn Fn(&Expr) -> bool) -> bool {
    if is_available(expr) {
        return true;
    }
    let needs_other_data = matches!(expr.op, ExprKind::Column(_) | ExprKind::Unknown(_))
        || expr.subquery().is_some()
        || expr.is_aggregate()
        || expr.as_call().is_some_and(|call| call.window.is_some());
    !needs_other_data && expr.children().all(|part| is_computable_from(part, is_available))
}
