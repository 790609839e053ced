//! Finds the columns by which rules look rows up in other tables that have rules.
//!
//! The copy gets an index on each. Without one, every row of one table would cost a scan of the other.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_rules::plan::{RuleResolver, ViewExpansion};
use shop_sql_syntax::{
    ColumnUse,
    tree::{ExprKind, QueryRole, QueryTree},
};

/// For each table with rules, the names of the columns by which other rules look its rows up.
pub fn looked_up_columns(relations: RuleResolver) -> BTreeMap<String, BTreeSet<String>> {
    let mut columns_by_table: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for entry in relations.plan.shown_entries() {
        if entry.restriction().is_none() || entry.tables_read.is_empty() {
            continue;
        }
        for rule in entry.definition_and_rule_queries() {
            let Ok(tree) = relations.parse(&rule, ViewExpansion::ViewsWithoutRules) else {
                continue;
            };
            for column_use in tree.column_uses() {
                if is_correlated_lookup(&tree, &column_use)
                    && let Some(table) = relations.entry_of_column(&tree, column_use.column)
                    && table.restriction().is_some()
                {
                    let column = tree.declared_name(column_use.column).to_owned();
                    columns_by_table.entry(table.name.clone()).or_default().insert(column);
                }
            }
        }
    }
    columns_by_table
}

/// Whether a subquery tests a column of its own table for equality with a column of an outer query.
fn is_correlated_lookup(tree: &QueryTree, column_use: &ColumnUse) -> bool {
    let query = &tree.queries[column_use.query];
    let Some(comparison) = column_use.used_by else { return false };
    query.role != QueryRole::Statement
        && query.sources.contains(&column_use.column.source)
        && matches!(comparison.op, ExprKind::Infix("=" | "IS"))
        && comparison.columns().any(|column| !query.sources.contains(&column.source))
}
