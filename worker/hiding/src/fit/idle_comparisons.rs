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
    for node in tree.nodes().filter(|node| node.compares()) {
        let mut others = node.args[1..].iter().flat_map(|other| rows_of(tree, other)).collect::<Vec<_>>();
        others.extend(node.subquery().into_iter().flat_map(|query| results_of(tree, query)));
        for own in rows_of(tree, &node.args[0]) {
            let mut pairs = others.iter().flat_map(|other| own.iter().zip(other));
            if let Some(column) =
                pairs.find_map(|(one, other)| one.columns().next().filter(|_| is_same(tree, one, other)))
            {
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
            let columns: Vec<&Column> = arm
                .results
                .iter()
                .flat_map(|output| output.expr.columns())
                .map(|column| origin(tree, column))
                .collect();
            let has_subquery = arm
                .results
                .iter()
                .flat_map(|output| output.expr.nodes())
                .any(|part| part.subquery().is_some());
            if let Some(column) = columns.first().filter(|_| {
                !has_subquery && columns.iter().all(|column| !query.sources.contains(&column.source))
            }) {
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
