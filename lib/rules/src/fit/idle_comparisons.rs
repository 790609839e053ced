//! Finds a comparison that holds for every row, since a name in it means another column than its author thought.

use shop_sql_syntax::{
    names::typed,
    tree::{Column, Expr, Op, QueryId, Tree},
};

/// What is wrong, and the cure.
pub fn idle_comparison(tree: &Tree) -> Option<String> {
    let advice = |column: &Column| {
        let name = typed(tree.name_of(column));
        format!(
            "In a subquery, a bare name means the nearest table that has such a column. Write each as table.{name}."
        )
    };
    let compares = |node: &&Expr| {
        node.compares()
            || matches!(
                node.op,
                Op::Infix("LIKE" | "GLOB" | "REGEXP") | Op::Case { has_base: true }
            )
    };
    for node in tree.nodes().filter(compares) {
        // A CASE compares its base with each WHEN, and not with the results.
        let step = if matches!(node.op, Op::Case { .. }) { 2 } else { 1 };
        let compared = node.args[1..].chunks_exact(step).map(|part| &part[0]);
        let mut others = compared.flat_map(|other| rows_of(tree, other)).collect::<Vec<_>>();
        others.extend(node.subquery().into_iter().flat_map(|query| results_of(tree, query)));
        for own in rows_of(tree, &node.args[0]) {
            let mut pairs = others.iter().flat_map(|other| own.iter().zip(other));
            if let Some(column) = pairs.find_map(|(one, other)| {
                one.columns()
                    .next()
                    .filter(|_| is_same(tree, one, other) || is_mistaken(one, other))
            }) {
                let name = tree.name_of(column);
                return Some(format!(
                    "it compares {name} with itself, which lets every row through. {}",
                    advice(column)
                ));
            }
        }
        let Op::InQuery(query) = node.op else { continue };
        let query = &tree.queries[query];
        for arm in query.arms.iter().filter(|arm| !arm.from.is_empty()) {
            let parts: Vec<&Expr> =
                arm.results.iter().flat_map(|output| inputs(tree, &output.expr)).collect();
            let columns: Vec<&Column> = parts.iter().filter_map(|part| part.column()).collect();
            let has_own_values =
                parts.iter().any(|part| part.subquery().is_some() || part.is_aggregate())
                    || columns.iter().any(|column| query.sources.contains(&column.source));
            // Beside other arms, a name with its table is meant as it stands.
            let is_doubtful =
                |column: &&Column| query.arms.len() == 1 || column.written.qualifier.is_none();
            if let Some(column) = columns.into_iter().find(is_doubtful).filter(|_| !has_own_values)
            {
                let name = tree.name_of(column);
                return Some(format!(
                    "its IN (SELECT …) selects only the outer row's own {name}. {}",
                    advice(column)
                ));
            }
        }
    }
    None
}

/// The parts of `expr`, with each column of a subquery in `FROM` replaced by the parts of what it stands for.
fn inputs<'a>(tree: &'a Tree, expr: &'a Expr) -> Vec<&'a Expr> {
    let traced = |node: &'a Expr| match node
        .column()
        .filter(|column| tree.behind(column).next().is_some())
    {
        Some(column) => {
            let parts: Vec<&Expr> =
                tree.behind(column).flat_map(|output| inputs(tree, &output.expr)).collect();
            // A list of constants has values of its own.
            let has_constant =
                tree.behind(column).any(|output| output.expr.columns().next().is_none());
            if has_constant { vec![node] } else { parts }
        }
        None => vec![node],
    };
    expr.nodes().flat_map(traced).collect()
}

/// Whether both sides read nothing but one column, which one names with its table and the other without.
fn is_mistaken(one: &Expr, other: &Expr) -> bool {
    match [one, other].map(|side| side.columns().collect::<Vec<_>>()).each_ref().map(Vec::as_slice)
    {
        [[one], [other]] => {
            one == other && one.written.qualifier.is_some() != other.written.qualifier.is_some()
        }
        _ => false,
    }
}

/// What an operand is made of: one row of values, or one for each arm of a subquery.
fn rows_of<'a>(tree: &'a Tree, operand: &'a Expr) -> Vec<Vec<&'a Expr>> {
    match operand.bare().op {
        Op::Row => vec![operand.bare().args.iter().collect()],
        Op::Scalar(query) => results_of(tree, query),
        _ => vec![vec![operand]],
    }
}

fn results_of(tree: &Tree, query: QueryId) -> Vec<Vec<&Expr>> {
    tree.queries[query]
        .arms
        .iter()
        .map(|arm| arm.results.iter().map(|output| &output.expr).collect())
        .collect()
}

fn is_same(tree: &Tree, one: &Expr, other: &Expr) -> bool {
    let (one, other) = (one.bare(), other.bare());
    match (&one.op, &other.op) {
        (Op::Column(one), Op::Column(other)) => origin(tree, one) == origin(tree, other),
        _ => {
            one.op == other.op
                && one.args.len() == other.args.len()
                && one.args.iter().zip(&other.args).all(|(one, other)| is_same(tree, one, other))
        }
    }
}

fn origin<'a>(tree: &'a Tree, column: &'a Column) -> &'a Column {
    let mut behind = tree.behind(column);
    match (behind.next().and_then(|only| only.expr.column()), behind.next()) {
        (Some(inner), None) => origin(tree, inner),
        _ => column,
    }
}
