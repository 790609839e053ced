//! Writes the manifest: the table in the copy that holds what the schema tools say of each object.

use shop_sql_messages::json::to_json;
use shop_sql_rules::{
    manifest::{MANIFEST_TABLE, StoredTableDescription},
    plan::{PlannedDatabase, VisibleTable},
};
use shop_sql_sqlite::error::{Result, catch_sql_error};

use super::schema_rows::PendingSchemaRows;

/// Creates the manifest table in the copy, with a row for each table and view that the policy shows.
pub fn write_manifest(
    planned: &PlannedDatabase,
    schema_rows: &mut PendingSchemaRows,
) -> Result<()> {
    let connection = &planned.connection;
    let create = format!(
        "CREATE TABLE main.{MANIFEST_TABLE} (name TEXT PRIMARY KEY, kind TEXT, description TEXT)"
    );
    schema_rows.create_object(connection, &create)?;
    let insert = format!("INSERT INTO main.{MANIFEST_TABLE} VALUES (?, ?, ?)");
    for table in planned.plan.shown_entries().map(VisibleTable::from) {
        let description = catch_sql_error(StoredTableDescription::from_plan(planned, &table))?.ok();
        let row = (&table.name, to_json(&table.kind), description.as_ref().map(to_json));
        connection.query_as_server_with_values(&insert, row, |_| Ok(()))?;
    }
    Ok(())
}
