//! The columns of every ordinary table in the database, whatever a policy hides.

use std::collections::BTreeMap;

use shop_sql_session::RealData;
use shop_sql_sqlite::{
    catalog::{ObjectKind, TableColumn},
    error::{Result, catch_sql_error},
};

/// The declared columns of each table, by the table's name as the schema spells it.
pub type ColumnsByTable = BTreeMap<String, Vec<TableColumn>>;

/// Reads the columns of every ordinary table. A table whose columns cannot be read gets no entry.
pub fn read_real_columns(real: RealData) -> Result<ColumnsByTable> {
    let mut columns_by_table = ColumnsByTable::new();
    for table in real.catalog.objects().iter().filter(|table| table.kind == ObjectKind::Table) {
        if let Ok(columns) = catch_sql_error(real.connection.stored_columns(&table.name))? {
            columns_by_table.insert(table.name.clone(), columns);
        }
    }
    Ok(columns_by_table)
}
