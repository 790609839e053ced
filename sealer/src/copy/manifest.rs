//! Writes the table that describes the copy's objects.

use shop_sql_messages::json::to_json;
use shop_sql_rules::{
    manifest::{Description, MANIFEST},
    plan::{Planned, Table},
};
use shop_sql_sqlite::error::{Result, or_sql_error};

use super::schema_rows::SchemaRows;

pub(super) fn write(planned: &Planned, schema_rows: &mut SchemaRows) -> Result<()> {
    let connection = &planned.connection;
    schema_rows.create(
        connection,
        &format!(
            "CREATE TABLE main.{MANIFEST} (name TEXT PRIMARY KEY, kind TEXT, description TEXT)"
        ),
    )?;
    for table in planned.plan.shown().map(Table::from) {
        let description = or_sql_error(Description::of(planned, &table))?.ok();
        let row = (&table.name, to_json(&table.kind), description.as_ref().map(to_json));
        connection.own_rows_with(
            &format!("INSERT INTO main.{MANIFEST} VALUES (?, ?, ?)"),
            row,
            |_| Ok(()),
        )?;
    }
    Ok(())
}
