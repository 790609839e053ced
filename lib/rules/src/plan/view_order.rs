//! How much of its `ORDER BY` a view with rules can keep. Any other order could follow something withheld.

use shop_sql_messages::review::Verdict;
use shop_sql_syntax::{
    names::quote,
    tree::{Expr, Op},
};

use super::{
    data::{SortTerm, ViewOrder},
    meaning::Meaning,
    rule_sql::is_plain,
};

pub fn order_of(
    meaning: &Meaning,
    columns: &[(String, Verdict)],
    has_own_rules: bool,
) -> ViewOrder {
    let (tree, query) = (&meaning.tree, meaning.tree.root());
    let kept = meaning.results.iter().enumerate().filter(|(_, (_, is_hidden))| !is_hidden);
    let shown: Vec<(usize, &str)> = kept
        .zip(columns)
        .filter(|(_, (_, verdict))| *verdict == Verdict::Visible)
        .map(|((at, _), (name, _))| (at, &name[..]))
        .collect();
    let column_for = |expr: &Expr| {
        let is_it = |&&(at, _): &&(usize, &str)| match expr.op {
            Op::Result { at: meant, .. } => meant == at,
            _ => query.arms.len() == 1 && query.arms[0].results[at].expr == *expr,
        };
        shown.iter().find(is_it).map(|(_, name)| quote(name))
    };
    let reads_only_the_visible = !has_own_rules && tree.tables().all(is_plain);
    // It may pass on the order of a view or a subquery that it reads.
    if query.order.is_empty() && reads_only_the_visible {
        return ViewOrder::AsGiven;
    }
    let mut terms = Vec::new();
    for sort in &query.order {
        if !is_made_of(&sort.expr, &|part| column_for(part).is_some()) {
            return if reads_only_the_visible {
                ViewOrder::AsGiven
            } else {
                ViewOrder::ByValuesAfter(terms)
            };
        }
        // A constant sorts nothing, and would be taken for a result's number.
        if sort.expr.nodes().any(|part| column_for(part).is_some()) {
            let value = tree.text_with(&sort.expr, &column_for);
            terms.extend(
                sort.nulls_first.map(|first| SortTerm {
                    value: format!("({value}) IS NULL"),
                    descending: first,
                }),
            );
            terms.push(SortTerm { value, descending: sort.descending });
        }
    }
    ViewOrder::ByValuesAfter(terms)
}

/// Whether `expr` can be computed from one row of the view.
fn is_made_of(expr: &Expr, is_shown: &dyn Fn(&Expr) -> bool) -> bool {
    let needs_more = matches!(expr.op, Op::Column(_) | Op::Unknown(_))
        || expr.subquery().is_some()
        || expr.is_aggregate()
        || expr.call().is_some_and(|call| call.window.is_some());
    is_shown(expr) || !needs_more && expr.parts().all(|part| is_made_of(part, is_shown))
}
