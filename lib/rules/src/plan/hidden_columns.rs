//! Finds a hidden column that a rule or a view needs.
//!
//! A `*` may stand for a hidden column, which it then simply leaves out. Any other use of a hidden column changes
//! what the query means. Two witnesses are asked: the server's own tree of the query, and SQLite's authorizer.

use std::collections::HashMap;

use shop_sql_sqlite::connection::ColumnsRead;
use shop_sql_syntax::tree::{ColumnRef, Expr, QueryTree, ResultNaming};

use super::{affinity::TableAndColumn, resolver::RuleResolver};

/// Finds a hidden column that the query in `tree` needs, going by the tree. If `has_column_list`, the query is a
/// view's that declares its columns' names, and so it needs every one of its results.
pub fn hidden_column_in_tree(
    resolver: RuleResolver,
    tree: &QueryTree,
    has_column_list: bool,
) -> Option<TableAndColumn> {
    for column in tree.needed_columns() {
        if resolver.is_column_hidden(tree, column) {
            return table_and_column(resolver, tree, column);
        }
    }
    if has_column_list {
        for output in &tree.root().arms[0].results {
            if let Some(column) = hidden_column_passed_on(resolver, tree, &output.expr) {
                return table_and_column(resolver, tree, column);
            }
        }
    }
    // The arms of a UNION ALL stay in line only if they all lose their results at the same positions.
    for arms in tree.queries.iter().flat_map(|query| query.arms.windows(2)) {
        for (one, other) in arms[0].results.iter().zip(&arms[1].results) {
            let hidden_in_one = hidden_column_passed_on(resolver, tree, &one.expr);
            let hidden_in_other = hidden_column_passed_on(resolver, tree, &other.expr);
            if let Some(column) = hidden_in_one.xor(hidden_in_other) {
                return table_and_column(resolver, tree, column);
            }
        }
    }
    None
}

/// Finds a hidden column that SQLite's authorizer was asked about more often than the `*`s in `tree` explain.
/// `columns_read` has an item for each time that the authorizer was asked about a column.
pub fn hidden_column_in_authorizer_log(
    resolver: RuleResolver,
    tree: &QueryTree,
    columns_read: ColumnsRead,
) -> Option<TableAndColumn> {
    if !resolver.can_hide_anything() {
        return None;
    }
    let mut reads_left = count_star_columns(resolver, tree);
    for (table, column) in columns_read {
        // SQLite gives an empty name for a table of which no column is read.
        let is_hidden = !column.is_empty()
            && resolver.plan.entry(&table).is_some_and(|entry| entry.hides_column(&column));
        if !is_hidden {
            continue;
        }
        let read = TableAndColumn { table, column };
        match reads_left.get_mut(&read) {
            Some(count) if *count > 0 => *count -= 1,
            _ => return Some(read),
        }
    }
    None
}

/// The hidden column that the result `expr` passes on unchanged, perhaps through subqueries, if there is one.
pub fn hidden_column_passed_on<'a>(
    resolver: RuleResolver,
    tree: &'a QueryTree,
    expr: &'a Expr,
) -> Option<&'a ColumnRef> {
    tree.table_columns_behind(expr.as_column()?)
        .into_iter()
        .find(|column| resolver.is_column_hidden(tree, column))
}

/// Counts how many `*`s in `tree` stand for each column of a table or view that is read as the agent sees it.
fn count_star_columns(resolver: RuleResolver, tree: &QueryTree) -> HashMap<TableAndColumn, usize> {
    let mut counts = HashMap::new();
    for arm in tree.queries.iter().flat_map(|query| &query.arms) {
        for output in arm.results.iter().filter(|output| output.naming == ResultNaming::Star) {
            if let Some(column) = output.expr.as_column()
                && let Some(name) = table_and_column(resolver, tree, column)
            {
                *counts.entry(name).or_default() += 1;
            }
        }
    }
    counts
}

/// The names of `column` and of its table or view, if the query reads that table or view as the agent sees it.
fn table_and_column(
    resolver: RuleResolver,
    tree: &QueryTree,
    column: &ColumnRef,
) -> Option<TableAndColumn> {
    let entry = resolver.entry_of_column(tree, column)?;
    Some(TableAndColumn::new(&entry.name, tree.declared_name(column)))
}
