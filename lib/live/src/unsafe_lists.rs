//! Finds an `IN` whose list a filtering table must not use to narrow its rows.
//!
//! Such an **unsafe list** has a row value before the `IN`, or a `COLLATE` among its items or its
//! subquery's results. SQLite tells a virtual table of neither. It offers each part of `(a, b) IN
//! (…)` as a plain equality, and says nothing of the `COLLATE`. A filtering table that went by the
//! offer could lose rows.

use std::collections::HashSet;

use shop_sql_rules::plan::{Exposure, VisibilityPlan};
use shop_sql_syntax::{
    no_schema, resolve_query,
    token::tokens,
    tree::{Expr, ExprKind, QueryTree},
};

/// Tells whether a statement can meet an `IN` with a row value or a `COLLATE`, in itself, in a view
/// or in a rule.
#[derive(Default)]
pub struct UnsafeListFinder {
    /// The lower-case names of the views that have an `IN` with a row value or a `COLLATE`,
    /// themselves or through another view.
    views_with_unsafe_list: HashSet<String>,
    /// Whether some rule that may read a filtering table has an `IN` with a row value or a
    /// `COLLATE`. Every statement may then meet it.
    rules_have_unsafe_list: bool,
}

impl UnsafeListFinder {
    /// Searches the plan's views and rules for an `IN` with a row value or a `COLLATE`.
    pub fn for_plan(plan: &VisibilityPlan) -> Self {
        let mut finder = Self::default();
        // Each view comes after the views that it reads.
        for entry in plan.shown_entries() {
            match &entry.exposure {
                Exposure::View(query) if finder.query_has_unsafe_list(&query.select) => {
                    finder.views_with_unsafe_list.insert(entry.name.to_ascii_lowercase());
                }
                // Only a rule that reads a table as the agent sees it can meet a filtering table.
                Exposure::Restricted(_) if !entry.tables_read.is_empty() => {
                    let has_one = entry
                        .definition_and_rule_queries()
                        .any(|query| finder.query_has_unsafe_list(&query));
                    finder.rules_have_unsafe_list |= has_one;
                }
                _ => {}
            }
        }
        finder
    }

    /// Whether running the statement `sql` can involve an `IN` with a row value or a `COLLATE`.
    pub fn statement_may_meet_unsafe_list(&self, sql: &str) -> bool {
        self.rules_have_unsafe_list || self.query_has_unsafe_list(sql)
    }

    /// Whether `query`, or a view that it reads, has an `IN` with a row value or a `COLLATE`. A
    /// query that does not parse may have one.
    fn query_has_unsafe_list(&self, query: &str) -> bool {
        if self.views_with_unsafe_list.is_empty() && !tokens(query).any(|token| token.is("IN")) {
            return false;
        }
        let Ok(tree) = resolve_query(query, &no_schema) else { return true };
        let mut names_read = tree.tables().map(|table| table.name.to_ascii_lowercase());
        tree.all_subexpressions().any(|node| is_unsafe_list(&tree, node))
            || names_read.any(|name| self.views_with_unsafe_list.contains(&name))
    }
}

/// Whether `expr` is an `IN` with a row value before it, or with a `COLLATE` among its items or its
/// subquery's results.
fn is_unsafe_list(tree: &QueryTree, expr: &Expr) -> bool {
    if !matches!(expr.op, ExprKind::InQuery(_) | ExprKind::InList) {
        return false;
    }
    if expr.args[0].op == ExprKind::Row {
        return true;
    }
    let mut items: Vec<&Expr> = expr.args[1..].iter().collect();
    if let Some(subquery) = expr.subquery() {
        for arm in &tree.queries[subquery].arms {
            items.extend(arm.results.iter().map(|output| &output.expr));
        }
    }
    items
        .into_iter()
        .flat_map(Expr::subexpressions)
        .any(|part| matches!(part.op, ExprKind::Collate(_)))
}
