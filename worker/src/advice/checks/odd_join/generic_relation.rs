//! Finds a join on the key of a generic relation that leaves out its type.
//!
//! In a *generic relation* one column, such as `target_id`, holds ids of several tables, and another,
//! such as `target_type`, says which table each is for.

use std::{ops::ControlFlow, rc::Rc};

use shop_sql_rules::tenants::type_column_of;
use shop_sql_sqlite::connection::lossy_text;
use shop_sql_syntax::{
    names::{quote_name, string_literal, words_of_name},
    tree::Expr,
};

use super::key_pairs::{ColumnJoin, is_named_after, names_table};
use crate::advice::checks::{
    check_names::ODD_JOIN_CHECK, context::CheckContext, probe_sql::short_literal_sql,
    probes::ProbeResult, readings::OtherReading, sites::SelectSite, values::TableColumn,
};

/// The type that names the joined table is looked for in this many of the relation's first rows.
const SEARCHED_ROWS: usize = 2000;

/// Warns if a join on a generic relation's key also pairs rows that are meant for another table.
pub fn check_generic_relation(context: &CheckContext, scope: &SelectSite, join: &ColumnJoin) {
    let Some(type_column) = unused_type_column(context, join) else { return };
    let Some(type_expr) = context.column_passing_on(join.referring.source, &type_column) else {
        return;
    };
    let type_sql = context.sql_of(&type_expr);
    let equality = context.sql_of(join.comparison);
    // An outer join also gives rows for which the equality does not hold.
    let pairs = format!("{} AND {equality}", context.row_source_sql(scope.select));
    let table = join.key.column.table.display_name();

    let Some(own_type) = probe_for_type_naming_table(context, &type_column, &join.key.column)
    else {
        // A column that is just called `type` more often says what kind of row this is.
        if words_of_name(&type_column.declaration().name).len() == 1 {
            return;
        }
        let id = context.sql_of(join.referring.operand);
        let (least, greatest) = (format!("min({type_sql})"), format!("max({type_sql})"));
        let probe = format!(
            "SELECT {} || ' and ' || {}{pairs} GROUP BY {id} HAVING {least} <> {greatest} LIMIT 1",
            short_literal_sql(&least),
            short_literal_sql(&greatest)
        );
        if let ProbeResult::Found(types) = context.probe_in_scope(scope, &probe) {
            let evidence =
                format!("joins one row of {table} to rows whose {type_sql} differs: {types}");
            let fix = format!(
                "If {type_sql} says which table the id is for, also compare it with the value that stands for {table}."
            );
            context.warn(ODD_JOIN_CHECK, join.comparison, &evidence, &fix);
        }
        return;
    };

    let own_type = string_literal(&own_type);
    let probe = format!(
        "SELECT {}{pairs} AND {type_sql} <> {own_type} LIMIT 1",
        short_literal_sql(&type_sql)
    );
    let ProbeResult::Found(other_type) = context.probe_in_scope(scope, &probe) else { return };
    let cure = format!("{equality} AND {type_sql} = {own_type}");
    let reading = context.compare_with_reading(&[(join.comparison, format!("({cure})"))]);
    if reading == OtherReading::Same {
        return;
    }
    let evidence = format!(
        "also joins {table} to rows whose {type_sql} is {other_type}. The id seems to be one of {table} only where that is {own_type}, so join only those rows{}",
        reading.clause_with_value()
    );
    context.warn(
        ODD_JOIN_CHECK,
        join.comparison,
        &evidence,
        &join.replacement_step(context, scope, &cure),
    );
}

/// If the referring side of a join seems to be a generic relation's key, returns its type column,
/// unless the statement takes account of that.
fn unused_type_column(context: &CheckContext, join: &ColumnJoin) -> Option<TableColumn> {
    let (id, key) = (&join.referring.column, &join.key.column);
    let id_name = &id.declaration().name;
    // `product_id` refers to `products`, whatever `product_type` says.
    let has_one_target = context.referenced_column(id).is_some()
        || is_named_after(id_name, &key.table)
        || id_name.eq_ignore_ascii_case(&key.declaration().name);
    if has_one_target || id.is_primary_key() || context.has_warning_about(join.comparison) {
        return None;
    }
    let names: Vec<String> = id.table.columns.iter().map(|column| column.name.clone()).collect();
    let position = id.table.column_position(type_column_of(id_name, &names)?)?;
    let type_column = TableColumn { table: Rc::clone(&id.table), position };

    let is_type = |node: &Expr| context.table_column(node).as_ref() == Some(&type_column);
    for query in &context.tree.queries {
        // To return the type as it is does not keep the wrong rows out.
        let results = query.arms.iter().flat_map(|arm| &arm.results).map(|output| &output.expr);
        let computed = results.filter(|result| result.as_column().is_none());
        let mut uses = context.tree.clause_expressions(query).chain(computed);
        if uses.any(|expr| expr.subexpressions().any(is_type)) {
            return None;
        }
    }
    Some(type_column)
}

/// Probes for a value of `type_column` that names the table of `key`, as `Post` and `App\Models\Post`
/// name `posts`.
fn probe_for_type_naming_table(
    context: &CheckContext,
    type_column: &TableColumn,
    key: &TableColumn,
) -> Option<String> {
    let column = quote_name(&type_column.declaration().name);
    let first_rows = format!(
        "SELECT {column} AS v FROM {} LIMIT {SEARCHED_ROWS}",
        type_column.table.quoted_name()
    );
    let probe = format!("SELECT DISTINCT v FROM ({first_rows}) WHERE octet_length(v) <= 100");
    let found = context.probes.scan_rows(&probe, |row| {
        let value = lossy_text(row, 0).unwrap_or_default();
        let class = value.rsplit(['\\', ':', '.', '/']).next().unwrap_or_default();
        if names_table(class, &key.table) {
            ControlFlow::Break(value)
        } else {
            ControlFlow::Continue(())
        }
    });
    match found {
        ProbeResult::Found(value) => Some(value),
        ProbeResult::NotFound | ProbeResult::OutOfBudget => None,
    }
}
