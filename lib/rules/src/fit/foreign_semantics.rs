//! Finds a rule that depends on a **foreign** collation or type, which only the database's own program has. This
//! server can only guess how such values compare, so the rule could show what it is meant to withhold.

use std::collections::HashSet;

use shop_sql_sqlite::{
    catalog::ObjectKind, connection::GuardedConnection, reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{
    ColumnUse, create,
    names::quote_name,
    tree::{Expr, ExprKind, QueryId, QueryTree},
};

use crate::plan::{RuleResolver, ViewExpansion, name_of_view_before_rules};

/// SQL that a rule depends on: the rule itself, or the expression of a generated column that the rule reads.
struct RuleDependency {
    /// The rule or the expression, as a query.
    sql: String,
    /// The name of the generated column, or `None` for the rule itself.
    generated_column: Option<String>,
}

/// Returns a message if the rule in `rule_sql` depends on a collation or a type that only the database's own
/// program has. The views and the generated columns that the rule reads are searched too.
pub fn find_foreign_semantics(resolver: RuleResolver, rule_sql: &str) -> Option<String> {
    if !resolver.connection.has_foreign_columns() {
        return None;
    }
    let mut pending = vec![RuleDependency { sql: rule_sql.to_owned(), generated_column: None }];
    let mut followed_columns = HashSet::new();
    loop {
        let dependency = pending.pop()?;
        let Ok(tree) = resolver.parse(&dependency.sql, ViewExpansion::AllViews) else {
            return Some("the server cannot tell what it compares. Write it more plainly.".into());
        };
        let generated_column = dependency.generated_column.as_deref();
        if let Some(message) = find_foreign_use(resolver.connection, &tree, generated_column) {
            return Some(message);
        }
        pending.extend(generated_columns_read(resolver, &tree, &mut followed_columns));
    }
}

/// Returns a message for the first use of a column in `tree` that depends on a foreign collation or type.
/// `generated_column` names the column whose expression the tree holds, unless the tree is the rule's own.
fn find_foreign_use(
    connection: &GuardedConnection,
    tree: &QueryTree,
    generated_column: Option<&str>,
) -> Option<String> {
    for column_use in tree.column_uses() {
        let definition = generated_column.or(enclosing_view(tree, column_use.query));
        // What the rule's own view selects would show without the rule too.
        if definition.is_some_and(|view| view.starts_with(&name_of_view_before_rules(""))) {
            continue;
        }
        let message = foreign_type_message(connection, tree, &column_use)
            .or_else(|| foreign_collation_message(connection, tree, &column_use, definition));
        let Some(message) = message else { continue };
        return Some(match definition {
            Some(name) => {
                format!(
                    "the rule reads {name}, and has to spell out its definition. There, {message}"
                )
            }
            None => message,
        });
    }
    None
}

/// Lists the generated columns that `tree` needs and that SQLite computes on reading. `followed` holds the table
/// and the name of each such column that was listed before, and these are left out.
fn generated_columns_read(
    resolver: RuleResolver,
    tree: &QueryTree,
    followed: &mut HashSet<(String, String)>,
) -> Vec<RuleDependency> {
    let mut dependencies = Vec::new();
    for column in tree.needed_columns() {
        let Some(source) = &tree.sources[column.source].table else { continue };
        let Some(table) = resolver.catalog.find(&source.name) else { continue };
        if table.kind != ObjectKind::Table {
            continue;
        }
        for (name, expression) in create::CreateTable::parse(&table.sql).virtual_generated_columns()
        {
            if name != tree.declared_name(column) {
                continue;
            }
            let is_new = followed.insert((table.name.clone(), name.clone()));
            if is_new {
                let table = quote_name(&table.name);
                let sql = format!("SELECT 1 FROM {RESERVED_SCHEMA}.{table} WHERE {expression}");
                dependencies.push(RuleDependency { sql, generated_column: Some(name) });
            }
        }
    }
    dependencies
}

/// The name of the view that a rule reads directly and whose definition holds `query`, if `query` is inside a view.
fn enclosing_view(tree: &QueryTree, query: QueryId) -> Option<&str> {
    if !tree.queries[query].is_in_view {
        return None;
    }
    for source in tree.sources.iter().filter(|source| !source.is_in_view) {
        // A view's own query comes after all the queries inside it.
        if let (Some(view_query), Some(view)) = (source.query, &source.table)
            && query <= view_query
        {
            return Some(&view.name);
        }
    }
    None
}

/// Returns a message if `column_use` needs the value of a column that only the database's own program can decode.
fn foreign_type_message(
    connection: &GuardedConnection,
    tree: &QueryTree,
    column_use: &ColumnUse,
) -> Option<String> {
    let table = tree.sources[column_use.column.source].table.as_ref()?;
    let name = tree.declared_name(column_use.column);
    if !connection.may_be_encoded(&table.name, name)
        || column_use.used_by.is_some_and(needs_no_decoding)
    {
        return None;
    }
    Some(format!(
        "{name} has a type whose values only the database's own program can decode, so no rule can go by them. \
         Hide the column, or use another."
    ))
}

/// Whether `expr` does its job on an encoded operand too: a test for NULL, `pseudonym()` or `redact()`.
fn needs_no_decoding(expr: &Expr) -> bool {
    let tests_for_null =
        matches!(expr.op, ExprKind::Infix("IS" | "IS NOT")) && !expr.is_comparison();
    tests_for_null || expr.is_call_of(&["pseudonym", "redact"])
}

/// Returns a message if `column_use` may compare a column under a collation that only the database's own program has.
/// `definition` names the stored view or generated column in which the use stands, if it is not in the rule itself.
fn foreign_collation_message(
    connection: &GuardedConnection,
    tree: &QueryTree,
    column_use: &ColumnUse,
    definition: Option<&str>,
) -> Option<String> {
    let table = tree.sources[column_use.column.source].table.as_ref()?;
    let name = tree.declared_name(column_use.column);
    let collation = connection.foreign_collation(&table.name, name)?;
    let is_compared = match column_use.used_by {
        Some(parent) => may_use_operands_collation(parent) && !states_its_own_collation(parent),
        // The policy's author cannot add COLLATE to a stored definition, and an order alone lets no row through.
        None => definition.is_none() || may_pick_rows_by_collation(tree, column_use.query),
    };
    if !is_compared {
        return None;
    }
    Some(format!(
        "{name} has the collation {collation}, which only the database's own program has. Say how to compare it: \
         write {name} COLLATE BINARY or {name} COLLATE NOCASE."
    ))
}

/// Whether `expr` compares under an operand's collation, or may pass that collation on to a later comparison.
fn may_use_operands_collation(expr: &Expr) -> bool {
    let compares = expr.is_comparison()
        || matches!(expr.op, ExprKind::Row | ExprKind::Case { has_base: true });
    let passes_it_on = matches!(expr.op, ExprKind::Cast(_) | ExprKind::Prefix("+"));
    let sorts_its_arguments = expr
        .as_call()
        .is_some_and(|call| call.is_distinct || call.window.is_some() || !call.order.is_empty());
    compares || passes_it_on || sorts_its_arguments || expr.is_call_of(&["min", "max", "nullif"])
}

/// Whether `expr` is a comparison with a `COLLATE` on an operand that decides the comparison's collation.
fn states_its_own_collation(expr: &Expr) -> bool {
    if !expr.is_comparison() {
        return false;
    }
    // Either side decides for an operator such as `=`. Only the first operand decides for `IN` and `BETWEEN`.
    let deciding_operands = if matches!(expr.op, ExprKind::Infix(_)) { 2 } else { 1 };
    expr.args[..deciding_operands].iter().any(|operand| matches!(operand.op, ExprKind::Collate(_)))
}

/// Whether a collation could decide which rows `query` gives, as with `LIMIT`, `DISTINCT`, `GROUP BY` or `UNION`.
fn may_pick_rows_by_collation(tree: &QueryTree, query: QueryId) -> bool {
    let query = &tree.queries[query];
    let [only_arm] = &query.arms[..] else { return true };
    !query.limit.is_empty() || only_arm.is_distinct || !only_arm.groups.is_empty()
}
