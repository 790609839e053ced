//! Hashes which table and column each name in a rule refers to. If a migration changes that hash, the rule
//! does not mean what was reviewed, even though it may still compile.

use std::{
    hash::{DefaultHasher, Hash},
    mem::discriminant,
};

use shop_sql_sqlite::catalog::Catalog;
use shop_sql_syntax::tree::{ColumnRef, Expr, ExprKind, QueryTree, ResultNaming};

/// Adds to `hasher` which table or column each name in the rule's `tree` refers to.
pub fn hash_name_bindings(tree: &QueryTree, catalog: &Catalog, hasher: &mut DefaultHasher) {
    for table in tree.sources.iter().filter_map(|source| source.table.as_ref()) {
        let is_in_database = catalog.find(&table.name).is_some();
        is_in_database.hash(hasher);
    }
    for column in tree.needed_columns() {
        hash_column(tree, column, hasher);
    }
    for query in &tree.queries {
        for output in query.arms.iter().flat_map(|arm| &arm.results) {
            // A column that only a `*` gives plays no part, unless the query needs it, and then it was hashed above.
            if output.naming != ResultNaming::Star {
                hash_expression(tree, &output.expr, hasher);
            }
        }
        for clause in tree.clause_expressions(query) {
            hash_expression(tree, clause, hasher);
        }
    }
}

/// Hashes the kind of each part of `expr`, and for each column the stored columns that it leads to.
fn hash_expression(tree: &QueryTree, expr: &Expr, hasher: &mut DefaultHasher) {
    for node in expr.subexpressions() {
        discriminant(&node.op).hash(hasher);
        let ExprKind::Column(column) = &node.op else { continue };
        for stored in tree.table_columns_behind(column) {
            hash_column(tree, stored, hasher);
        }
        hash_column(tree, column, hasher);
    }
}

/// Hashes which of the query's tables `column` belongs to, whether it is implicit as a rowid is, and its name.
fn hash_column(tree: &QueryTree, column: &ColumnRef, hasher: &mut DefaultHasher) {
    let is_implicit = column.position.is_none();
    column.source.hash(hasher);
    is_implicit.hash(hasher);
    tree.declared_name(column).to_ascii_lowercase().hash(hasher);
}
