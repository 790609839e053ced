//! Splits a grouped `SELECT` in two: the values that are collected from each row, and the
//! expressions that are then computed from each group.

use std::cmp::Ordering;

use shop_sql_syntax::tree::{
    ColumnRef, Expr, ExprKind, ResolvedQuery, SelectArm, SortTerm, SourceId, WrittenName,
};

use super::groups::{Count, Extreme, GroupKey, GroupLayout, Output};
use crate::{
    comparison::{Comparison, comparison_of},
    draft::{Collation, TemporaryColumn, result_name},
    editing::children_mut,
    planner::Planner,
    steps::alias_of,
};

/// A grouped `SELECT`, split in two.
#[derive(Default)]
pub struct SplitSelect {
    /// The arguments of the row collector.
    pub arguments: Vec<Expr>,
    pub layout: GroupLayout,
    /// The definitions of the columns of the table of groups.
    pub columns: Vec<TemporaryColumn>,
    /// The results, the `HAVING` condition and the terms of `ORDER BY`, over the table of groups.
    pub results: Vec<Expr>,
    pub having: Option<Expr>,
    pub order: Vec<Expr>,
}

/// Splits one arm of `query`. The table of groups will take the place of the arm's first source.
/// Returns `None` if the arm has an aggregate or a key that cannot be collected.
pub fn split_select(
    planner: &Planner,
    query: &ResolvedQuery,
    arm: &SelectArm,
) -> Option<SplitSelect> {
    let mut splitter = Splitter {
        planner,
        arm,
        groups_source: arm.from.first()?.source,
        has_filtered_extreme: false,
        split: SplitSelect::default(),
    };
    // The `ORDER BY` of a compound query sorts the compound's rows, and stays as it is.
    let order = if query.arms.len() == 1 { &query.order[..] } else { &[] };
    for (term, is_descending) in arm.groups.iter().zip(descending_keys(arm, order)) {
        splitter.add_key(term, is_descending)?;
    }
    for result in &arm.results {
        let over_groups = splitter.over_groups(&result.expr)?;
        splitter.split.results.push(over_groups);
    }
    if let Some(having) = &arm.having {
        splitter.split.having = Some(splitter.over_groups(having)?);
    }
    for term in order {
        let over_groups = splitter.over_groups(&term.expr)?;
        splitter.split.order.push(over_groups);
    }
    // SQLite does not say which row a bare column comes from beside such an aggregate.
    if splitter.has_filtered_extreme && !splitter.split.layout.bare_columns.is_empty() {
        return None;
    }
    (!splitter.split.columns.is_empty()).then_some(splitter.split)
}

/// Returns, for each term of `GROUP BY`, whether SQLite sorts the groups by it in descending order.
/// SQLite takes the directions from the next sort if that has as many terms. That is the sort for the
/// last window, or else the one for `order`.
fn descending_keys(arm: &SelectArm, order: &[SortTerm]) -> Vec<bool> {
    let results = arm.results.iter().map(|result| &result.expr);
    let nodes = results.chain(order.iter().map(|term| &term.expr)).flat_map(Expr::subexpressions);
    let last_window = nodes.filter_map(|node| node.as_call()?.window.as_ref()).last();
    let directions: Vec<bool> = match last_window {
        Some(window) => {
            let partition = window.partition.iter().map(|_| false);
            partition.chain(window.order.iter().map(|term| term.descending)).collect()
        }
        None => order.iter().map(|term| term.descending).collect(),
    };
    if directions.len() == arm.groups.len() { directions } else { vec![false; arm.groups.len()] }
}

/// The state of one arm's splitting.
struct Splitter<'a> {
    planner: &'a Planner<'a>,
    arm: &'a SelectArm,
    /// The source that will stand for the table of groups.
    groups_source: SourceId,
    /// Whether a `min` or a `max` has a `FILTER` clause.
    has_filtered_extreme: bool,
    split: SplitSelect,
}

impl Splitter<'_> {
    fn add_key(&mut self, term: &Expr, is_descending: bool) -> Option<()> {
        let term = term.without_alias();
        let (value, collation) = match &term.op {
            ExprKind::Collate(name) => (term.args[0].without_alias(), Collation::from_name(name)?),
            _ => (term, self.collation_of(term)?),
        };
        let argument = position_or_push(&mut self.split.arguments, value.clone());
        self.split.layout.keys.push(GroupKey { argument, collation, is_descending });
        Some(())
    }

    fn collation_of(&self, expr: &Expr) -> Option<Collation> {
        Some(comparison_of(self.planner, expr)?.collation.unwrap_or(Collation::Binary))
    }

    /// Returns `expr` with a column of the table of groups in place of each key, aggregate and bare
    /// column.
    fn over_groups(&mut self, expr: &Expr) -> Option<Expr> {
        let mut copy = expr.clone();
        self.replace_grouped_values(&mut copy)?;
        Some(copy)
    }

    fn replace_grouped_values(&mut self, expr: &mut Expr) -> Option<()> {
        if let Some(subquery) = expr.subquery() {
            let tree = &self.planner.draft.tree;
            let reads_row = tree
                .outer_columns(&tree.queries[subquery])
                .iter()
                .any(|column| self.arm.from.iter().any(|join| join.source == column.source));
            if reads_row {
                return None;
            }
        }
        let SplitSelect { arguments, layout, .. } = &mut self.split;
        let key = layout.keys.iter().position(|key| arguments[key.argument] == *expr);
        if let Some(key) = key.filter(|_| expr.columns().next().is_some()) {
            *expr = self.column_in_place_of(expr, Output::Key(key))?;
        } else if let ExprKind::Column(_) = expr.op {
            let argument = position_or_push(arguments, expr.clone());
            let position = position_or_push(&mut layout.bare_columns, argument);
            *expr = self.column_in_place_of(expr, Output::BareColumn(position))?;
        } else if expr.is_aggregate() {
            let output = self.add_aggregate(expr)?;
            *expr = self.column_of_groups(output, Comparison::COMPUTED_VALUE);
        } else {
            for child in children_mut(expr) {
                self.replace_grouped_values(child)?;
            }
        }
        Some(())
    }

    /// Adds an aggregate to the layout, if it is one whose result does not depend on the rows' order.
    fn add_aggregate(&mut self, aggregate: &Expr) -> Option<Output> {
        let call = aggregate.as_call()?;
        // A `COLLATE` anywhere inside would be the collation of the aggregate's result too.
        comparison_of(self.planner, aggregate)?;
        if !call.order.is_empty() || call.is_distinct && call.name != "count" {
            return None;
        }
        if aggregate.args.is_empty() && call.filter.is_none() {
            return Some(Output::Count(position_or_push(
                &mut self.split.layout.counts,
                Count::Rows,
            )));
        }
        let one = Expr::new(ExprKind::Number("1".into()), []);
        let operand = aggregate.args.first().unwrap_or(&one);
        let collected = match &call.filter {
            Some(filter) => {
                Expr::new(ExprKind::Case { has_base: false }, [filter.clone(), operand.clone()])
            }
            None => operand.clone(),
        };
        let argument = position_or_push(&mut self.split.arguments, collected);
        Some(match call.name.as_str() {
            "sum" => Output::Sum(position_or_push(&mut self.split.layout.sums, argument)),
            "total" => Output::Total(position_or_push(&mut self.split.layout.sums, argument)),
            "avg" => Output::Average(position_or_push(&mut self.split.layout.sums, argument)),
            "count" => {
                let count = if call.is_distinct {
                    Count::DistinctValues { argument, collation: self.collation_of(operand)? }
                } else {
                    Count::Values { argument }
                };
                Output::Count(position_or_push(&mut self.split.layout.counts, count))
            }
            "min" | "max" => {
                self.has_filtered_extreme |= call.filter.is_some();
                let replaced_if =
                    if call.name == "min" { Ordering::Less } else { Ordering::Greater };
                let extreme =
                    Extreme { argument, collation: self.collation_of(operand)?, replaced_if };
                Output::Extreme(position_or_push(&mut self.split.layout.extremes, extreme))
            }
            _ => return None,
        })
    }

    /// Returns a reference to a column of the groups that compares as `original` does.
    fn column_in_place_of(&mut self, original: &Expr, output: Output) -> Option<Expr> {
        let comparison = comparison_of(self.planner, original)?;
        if let ExprKind::Cast(_) = original.op {
            // A cast has an affinity, and maybe no collation, which no column can imitate. Casting a
            // second time changes no value.
            let column = self.column_of_groups(output, Comparison { affinity: None, ..comparison });
            return Some(Expr::new(original.op.clone(), [column]));
        }
        Some(self.column_of_groups(output, comparison))
    }

    /// Returns a reference to a column of the groups, and adds that column if it is new.
    fn column_of_groups(&mut self, output: Output, comparison: Comparison) -> Expr {
        let position = position_or_push(&mut self.split.layout.outputs, output);
        if position == self.split.columns.len() {
            let declared = comparison.as_declared_column();
            self.split.columns.push(TemporaryColumn { name: result_name(position), declared });
        }
        let source = self.groups_source;
        let written =
            WrittenName { qualifier: Some(alias_of(source)), name: result_name(position) };
        let column = Expr::new(
            ExprKind::Column(ColumnRef { source, position: Some(position), written }),
            [],
        );
        comparison.read_from(column)
    }
}

/// Returns the position of `item` in `list`, after adding it if it is not there.
fn position_or_push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    if let Some(position) = list.iter().position(|listed| *listed == item) {
        return position;
    }
    list.push(item);
    list.len() - 1
}
