//! Finds a table that a rule *negates*: one in which fewer rows could let more rows pass the rule.
//!
//! For example, `id NOT IN (SELECT user_id FROM bans)` negates `bans`. If `bans` has a row filter of its
//! own, the rule does not see the withheld bans, and so passes users that it was meant to exclude. A
//! table is also negated after `EXCEPT`, in a count that must be low, and in an outer join that looks
//! for rows without a match. The search errs towards warning, so two negations do not cancel out.

use shop_sql_syntax::tree::{
    Expr, ExprKind, JoinKind, JoinedSource, QueryTree, ResolvedQuery, RowSource, SelectArm,
};

/// Returns the name of a table in which fewer rows could give the query more rows, as with a table
/// under `NOT EXISTS`. Only tables for which `is_candidate` is true are considered.
pub fn find_negated_table<'a>(
    tree: &'a QueryTree,
    is_candidate: &dyn Fn(&RowSource) -> bool,
) -> Option<&'a str> {
    let is_negated = false;
    NegatedTableSearch { tree, is_candidate }.search_query(tree.root(), is_negated)
}

/// A walk through a query's syntax tree, in search of a table that is read under a negation.
struct NegatedTableSearch<'a, 'f> {
    /// The syntax tree of the whole statement.
    tree: &'a QueryTree,
    /// Decides whether an item of a `FROM` clause is a table that the search may return.
    is_candidate: &'f dyn Fn(&RowSource) -> bool,
}

impl<'a> NegatedTableSearch<'a, '_> {
    /// Searches each `SELECT` of a query for a negated table. `is_negated` says whether the query as a
    /// whole already stands under a negation.
    fn search_query(&self, query: &'a ResolvedQuery, is_negated: bool) -> Option<&'a str> {
        query.arms.iter().find_map(|select| self.search_select(select, is_negated))
    }

    /// Searches one `SELECT` for a negated table: first its `FROM` clause, and then the subqueries in
    /// its conditions and results.
    fn search_select(&self, select: &'a SelectArm, is_negated: bool) -> Option<&'a str> {
        let is_negated =
            is_negated || select.operator == "EXCEPT" || self.tests_for_low_count(select);
        for join in &select.from {
            let is_negated = is_negated || is_anti_join(select, join);
            let source = &self.tree.sources[join.source];
            if let Some(subquery) = source.query {
                if let Some(table) = self.search_query(&self.tree.queries[subquery], is_negated) {
                    return Some(table);
                }
            } else if let Some(table) = &source.table
                && is_negated
                && (self.is_candidate)(source)
            {
                return Some(&table.name);
            }
        }
        let join_conditions = select.from.iter().flat_map(|join| &join.on);
        let results = select.results.iter().map(|output| &output.expr);
        let mut expressions =
            join_conditions.chain(&select.filter).chain(&select.having).chain(results);
        expressions.find_map(|expr| self.search_expression(expr, is_negated))
    }

    /// Searches the subqueries in an expression for a negated table. `is_negated` says whether the
    /// expression already stands under a negation.
    fn search_expression(&self, expr: &'a Expr, is_negated: bool) -> Option<&'a str> {
        if let Some(subquery) = expr.subquery()
            && let Some(table) = self.search_query(&self.tree.queries[subquery], is_negated)
        {
            return Some(table);
        }
        for (position, argument) in expr.args.iter().enumerate() {
            let is_negated = is_negated || !self.stays_false_with_fewer_rows(expr, position);
            if let Some(table) = self.search_expression(argument, is_negated) {
                return Some(table);
            }
        }
        None
    }

    /// Whether a `SELECT` has a comparison that a lower count could make true, such as `count(*) = 0`.
    fn tests_for_low_count(&self, select: &SelectArm) -> bool {
        let result_nodes = select.results.iter().flat_map(|output| output.expr.subexpressions());
        let all_nodes = where_and_having_nodes(select).chain(result_nodes);
        for comparison in all_nodes.filter(|node| node.is_comparison()) {
            for (position, operand) in comparison.args.iter().enumerate() {
                if is_count_or_total(operand)
                    && !self.stays_false_with_fewer_rows(comparison, position)
                {
                    return true;
                }
            }
        }
        false
    }

    /// Whether an expression that is false or NULL stays so when its argument at `position` finds no
    /// rows, and thereby becomes 0, false or NULL. If not, the expression negates that argument.
    fn stays_false_with_fewer_rows(&self, expr: &Expr, position: usize) -> bool {
        let becomes_zero = self.becomes_zero_without_rows(&expr.args[position]);
        let is_left = position == 0;
        let is_right = position == 1;
        let other_operand = expr.args.get(if is_left { 1 } else { 0 }).map(|other| &other.op);
        let other_is_true = other_operand == Some(&ExprKind::Number("1".into()))
            || other_operand == Some(&ExprKind::Truth(true));
        let other_is_false = other_operand == Some(&ExprKind::Number("0".into()))
            || other_operand == Some(&ExprKind::Truth(false));
        match expr.op {
            ExprKind::Infix("AND" | "OR") => true,
            ExprKind::Infix(">") if becomes_zero => is_left,
            ExprKind::Infix(">=") if becomes_zero => is_left && !other_is_false,
            ExprKind::Infix("<" | "<=") if becomes_zero => is_right,
            ExprKind::Infix("=" | "IS") if becomes_zero => other_is_true,
            ExprKind::Infix("<>" | "IS NOT") if becomes_zero => other_is_false,
            ExprKind::Infix("IS") => other_is_true,
            ExprKind::Infix("IS NOT") => other_operand == Some(&ExprKind::Null),
            ExprKind::Case { .. } => false,
            ExprKind::Call(_) if expr.is_call_of(&["iif", "if", "coalesce", "ifnull"]) => false,
            _ => !becomes_zero,
        }
    }

    /// Whether an expression has a part that gives 0 rather than NULL when it finds no rows: a count, an
    /// `EXISTS`, an `IN (SELECT …)`, or a subquery whose result is a count.
    fn becomes_zero_without_rows(&self, expr: &Expr) -> bool {
        expr.subexpressions().any(|node| match node.op {
            ExprKind::Exists(_) | ExprKind::InQuery(_) => true,
            ExprKind::Scalar(subquery) => {
                let result = &self.tree.queries[subquery].arms[0].results[0].expr;
                result.subexpressions().any(is_count_or_total)
            }
            _ => is_count_or_total(node),
        })
    }
}

/// Whether an expression is a call of `count()` or `total()`, which give 0 when there are no rows.
fn is_count_or_total(expr: &Expr) -> bool {
    expr.is_call_of(&["count", "total"])
}

/// Returns every part of the `WHERE` and `HAVING` clauses of a `SELECT`, outside their subqueries.
fn where_and_having_nodes(select: &SelectArm) -> impl Iterator<Item = &Expr> {
    select.filter.iter().chain(&select.having).flat_map(Expr::subexpressions)
}

/// Whether a table is outer-joined and then tested for having no match, as `b` is in
/// `a LEFT JOIN b … WHERE b.id IS NULL`.
fn is_anti_join(select: &SelectArm, join: &JoinedSource) -> bool {
    let has_right_or_full_join =
        select.from.iter().any(|other| matches!(other.kind, JoinKind::Right | JoinKind::Full));
    if join.kind != JoinKind::Left && !has_right_or_full_join {
        return false;
    }
    where_and_having_nodes(select).any(|node| {
        let is_null_test = node.op == ExprKind::Infix("IS") && !node.is_comparison();
        let replaces_null = node.is_call_of(&["coalesce", "ifnull"]);
        (is_null_test || replaces_null) && node.columns().any(|column| column.source == join.source)
    })
}
