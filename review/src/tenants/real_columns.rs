//! Reads the real tables, whatever a policy hides: their columns, and whether they have certain rows.

use std::{collections::BTreeMap, time::Duration};

use shop_sql_session::RealData;
use shop_sql_sqlite::{
    allowance,
    catalog::{ObjectKind, TableColumn},
    connection::SqlAuthor,
    error::{Error, Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

/// How long the search for a row may take in one table.
const MAX_TIME_PER_SEARCH: Duration = Duration::from_secs(20);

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

/// Whether the real `table` has a row that meets an SQL `condition`. The answer is yes if the search
/// fails or takes too long.
pub fn may_have_row(real: RealData, table: &str, condition: &str) -> Result<bool> {
    let schema = real.connection.schema_name;
    let sql = format!("SELECT 1 FROM {schema}.{} WHERE {condition}", quote_name(table));
    let outcome = allowance::run_with_time_limit(MAX_TIME_PER_SEARCH, || {
        Ok(real.connection.compile(SqlAuthor::Policy, &sql)?.exists([])?)
    });
    match outcome {
        Err(Error::AllowanceSpent | Error::Failed(_)) => Ok(true),
        other => other,
    }
}
