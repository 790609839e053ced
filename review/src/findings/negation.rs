//! Finds a table of which fewer rows could let more rows through a rule.

use shop_sql_syntax::tree::{Expr, Join, JoinKind, Op, Query, QueryId, Source, Tree};

/// The name of such a table, among those that `is_wanted`.
pub fn negated_source<'a>(tree: &'a Tree, is_wanted: &dyn Fn(&Source) -> bool) -> Option<&'a str> {
    Search { tree, is_wanted }.in_query(tree.root(), false)
}

fn is_a_count(expr: &Expr) -> bool {
    expr.calls(&["count", "total"])
}

struct Search<'a, 'w> {
    tree: &'a Tree,
    is_wanted: &'w dyn Fn(&Source) -> bool,
}

impl<'a> Search<'a, '_> {
    fn in_query(&self, query: &'a Query, is_negated: bool) -> Option<&'a str> {
        query.arms.iter().find_map(|arm| {
            let tests = || arm.filter.iter().chain(&arm.having).flat_map(Expr::nodes);
            let wants_a_low_count = |node: &Expr| {
                node.compares()
                    && (0..node.args.len())
                        .any(|at| is_a_count(&node.args[at]) && !self.passes_on(node, at))
            };
            let mut tests_and_results =
                tests().chain(arm.results.iter().flat_map(|output| output.expr.nodes()));
            let is_negated =
                is_negated || arm.operator == "EXCEPT" || tests_and_results.any(wants_a_low_count);
            let in_source = |join: &'a Join| {
                let asks_for_no_match = |test: &Expr| {
                    (test.op == Op::Infix("IS") && !test.compares()
                        || test.calls(&["coalesce", "ifnull"]))
                        && test.columns().any(|column| column.source == join.source)
                };
                let keeps_other_rows =
                    |other: &Join| matches!(other.kind, JoinKind::Right | JoinKind::Full);
                let may_have_no_match =
                    join.kind == JoinKind::Left || arm.from.iter().any(keeps_other_rows);
                let is_anti_join = may_have_no_match && tests().any(asks_for_no_match);
                let source = &self.tree.sources[join.source];
                match source.query {
                    Some(inner) => {
                        self.in_query(&self.tree.queries[inner], is_negated || is_anti_join)
                    }
                    None => Some(source.table.as_ref()?.name.as_str())
                        .filter(|_| (is_negated || is_anti_join) && (self.is_wanted)(source)),
                }
            };
            let conditions =
                arm.from.iter().flat_map(|join| &join.on).chain(&arm.filter).chain(&arm.having);
            let mut all = conditions.chain(arm.results.iter().map(|output| &output.expr));
            arm.from
                .iter()
                .find_map(in_source)
                .or_else(|| all.find_map(|expr| self.in_expr(expr, is_negated)))
        })
    }

    fn in_expr(&self, expr: &'a Expr, is_negated: bool) -> Option<&'a str> {
        let own =
            expr.subquery().and_then(|query| self.in_query(&self.tree.queries[query], is_negated));
        own.or_else(|| {
            expr.args
                .iter()
                .enumerate()
                .find_map(|(at, part)| self.in_expr(part, is_negated || !self.passes_on(expr, at)))
        })
    }

    /// Whether `expr` stays false or NULL when its argument loses its rows, and so becomes 0, false or NULL.
    fn passes_on(&self, expr: &Expr, at: usize) -> bool {
        let part = &expr.args[at];
        let counts = |query: QueryId| {
            self.tree.queries[query].arms[0].results[0].expr.nodes().any(is_a_count)
        };
        let becomes_zero = part.nodes().any(|node| {
            is_a_count(node)
                || node
                    .subquery()
                    .is_some_and(|query| !matches!(node.op, Op::Scalar(_)) || counts(query))
        });
        let other = expr.args.get(1 - at.min(1)).map(|other| &other.op);
        let other_is = |word: &str, truth: bool| {
            other.is_some_and(|op| *op == Op::Number(word.into()) || *op == Op::Truth(truth))
        };
        match expr.op {
            Op::Infix("AND" | "OR") => true,
            Op::Infix(">") if becomes_zero => at == 0,
            Op::Infix(">=") if becomes_zero => at == 0 && !other_is("0", false),
            Op::Infix("<" | "<=") if becomes_zero => at == 1,
            Op::Infix("=" | "IS") if becomes_zero => other_is("1", true),
            Op::Infix("<>" | "IS NOT") if becomes_zero => other_is("0", false),
            Op::Infix("IS") => other_is("1", true),
            Op::Infix("IS NOT") => other == Some(&Op::Null),
            Op::Case { .. } => false,
            Op::Call(_) if expr.calls(&["iif", "if", "coalesce", "ifnull"]) => false,
            _ => !becomes_zero,
        }
    }
}
