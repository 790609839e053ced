//! Applies the rules with plain temporary views, for a reviewer's commands.
//!
//! Each view gives the rows and the values that the agent would see, and its columns compare as the agent's do.
//! The views keep no secret: an error or a query plan can tell of withheld data. So the agent's SQL never runs here.
//!
//! The views are created twice. SQLite says which table's column a view passes on, but it cannot say so of a mask,
//! which is an expression. So the first views read empty tables, and serve only to describe the stored views and the
//! policy's `[views]`. The second views read the data.

use std::collections::{HashMap, HashSet};

use shop_sql_rules::plan::{
    PlanEntry, PlannedDatabase, ShownColumn, VisibleTableSql, no_such_table_definition,
    reserved_name_for, stand_in_views,
};
use shop_sql_sqlite::{
    catalog::{Affinity, ObjectKind, TableColumn},
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

/// The columns of each view that reads something restricted, by the view's name.
pub(super) type ColumnsByView = HashMap<String, Vec<TableColumn>>;

/// Puts a plain view in front of each table and view that the plan changes. Returns the columns of the
/// views that read something restricted, which the final views cannot describe.
pub(super) fn create_reviewer_views(planned: &PlannedDatabase) -> Result<ColumnsByView> {
    let shapes = create_views_of_empty_tables(planned)?;
    let columns_by_view = describe_views(planned)?;
    let definition = |entry: &PlanEntry| match shapes.get(entry.name.as_str()) {
        Some(shape) => Ok(Some(view_with_rules(entry, shape))),
        None => Ok(Some(no_such_table_definition(&entry.name))),
    };
    planned.connection.set_temporary_views(&stand_in_views(&planned.plan, definition)?)?;
    Ok(columns_by_view)
}

/// Makes the name of each restricted table or view stand for an empty table with its visible columns. Returns the
/// shape of each by its name, apart from those that cannot be read.
fn create_views_of_empty_tables(
    planned: &PlannedDatabase,
) -> Result<HashMap<&str, VisibleTableSql>> {
    let PlannedDatabase { connection, plan, .. } = planned;
    let definition = |entry: &PlanEntry| {
        Ok(Some(format!("AS SELECT * FROM {}", quote_name(&reserved_name_for(&entry.name)))))
    };
    connection.set_temporary_views(&stand_in_views(plan, definition)?)?;

    let read_by_views: HashSet<&String> =
        plan.shown_entries().flat_map(|entry| &entry.restricted_sources).collect();
    let mut shapes = HashMap::new();
    // A view's shape needs the empty tables of what the view reads, and those come earlier in this order.
    for entry in plan.shown_entries().filter(|entry| entry.restriction().is_some()) {
        let Ok(shape) = catch_sql_error(VisibleTableSql::for_entry(entry, planned.resolver()))?
        else {
            continue;
        };
        if read_by_views.contains(&entry.name) {
            connection.execute_as_server(&create_empty_table(&shape))?;
        }
        shapes.insert(entry.name.as_str(), shape);
    }
    Ok(shapes)
}

/// The statement that creates a table with the types and collations of a shape's columns. `main` is in memory.
fn create_empty_table(shape: &VisibleTableSql) -> String {
    let mut columns = Vec::new();
    for column in &shape.columns {
        let mut definition = quote_name(&column.declaration.name);
        if !column.affinity_type.is_empty() {
            definition += &format!(" {}", quote_name(&column.affinity_type));
        }
        columns.push(format!("{definition} COLLATE {}", quote_name(&column.collation)));
    }
    format!(
        "CREATE TABLE main.{} ({})",
        quote_name(&reserved_name_for(&shape.name)),
        columns.join(", ")
    )
}

/// Describes the columns of each readable view that reads a restricted table or view.
fn describe_views(planned: &PlannedDatabase) -> Result<ColumnsByView> {
    let mut columns_by_view = ColumnsByView::new();
    for entry in planned.plan.shown_entries() {
        if entry.kind != ObjectKind::View || entry.restricted_sources.is_empty() {
            continue;
        }
        if let Ok(columns) = catch_sql_error(planned.visible_columns(&entry.into()))? {
            columns_by_view.insert(entry.name.clone(), columns);
        }
    }
    Ok(columns_by_view)
}

/// The definition of a view that gives the visible rows and columns of `entry`, in the agent's order.
fn view_with_rules(entry: &PlanEntry, shape: &VisibleTableSql) -> String {
    let mut names = Vec::new();
    let mut values = Vec::new();
    let mut sortable = Vec::new();
    for (position, column) in shape.columns.iter().enumerate() {
        names.push(quote_name(&column.declaration.name));
        let is_computed_by_view = entry.kind == ObjectKind::View && column.affinity_type.is_empty();
        if column.is_masked || is_computed_by_view {
            values.push(as_table_column(column));
        } else {
            values.push(column.value_sql.clone());
        }
        sortable.push((position, column.value_sql.as_str()));
    }
    // Sorting by a column that cannot be computed would make every other column fail with it.
    let has_failing_column = shape.columns.iter().any(|column| column.read_error.is_some());
    let mut order = Vec::new();
    if shape.is_sorted_by_values && !has_failing_column {
        order = shape.sort_terms_by_values(&sortable);
    }
    let values: Vec<&str> = values.iter().map(String::as_str).collect();
    format!("({}) AS {}", names.join(", "), shape.select_visible_rows(&values, &[], &order))
}

/// The SQL for a computed column's value, with the affinity and the collation that the column has for the agent.
///
/// A `CAST` would give the affinity, but could change the value. A scalar subquery takes its value from
/// its first row, and its affinity from its last `SELECT`.
fn as_table_column(column: &ShownColumn) -> String {
    let type_name = match Affinity::from_declared_type(&column.affinity_type) {
        Affinity::Numeric => "NUMERIC",
        Affinity::Text => "TEXT",
        Affinity::None => "BLOB",
    };
    format!(
        "(SELECT {} UNION ALL SELECT CAST(NULL AS {type_name})) COLLATE {}",
        column.value_sql,
        quote_name(&column.collation)
    )
}
