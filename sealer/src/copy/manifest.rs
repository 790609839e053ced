//! Writes the manifest: the table in the copy that holds what the schema tools say of each object.

use shop_sql_messages::json::to_json;
use shop_sql_rules::{
    manifest::{Description, MANIFEST},
    plan::{Planned, Table},
};
use shop_sql_sqlite::error::{Result, or_sql_error};

use super::schema_rows::PendingSchemaRows;

/// Creates the manifest table in the copy, with a row for each table and view that the policy shows.
pub fn write_manifest(planned: &Planned, schema_rows: &mut PendingSchemaRows) -> Result<()> {
    let connection = &planned.connection;
    let create = format!(
        "CREATE TABLE main.{MANIFEST} (name TEXT PRIMARY KEY, kind TEXT, description TEXT)"
    );
    schema_rows.create_object(connection, &create)?;
    let insert = format!("INSERT INTO main.{MANIFEST} VALUES (?, ?, ?)");
    for table in planned.plan.shown().map(Table::from) {
        let description = or_sql_error(Description::of(planned, &table))?.ok();
        let row = (&table.name, to_json(&table.kind), description.as_ref().map(to_json));
        connection.own_rows_with(&insert, row, |_| Ok(()))?;
    }
    Ok(())
}
