//! Runs a table's row filter on each of its first rows, so that `policy diff` can count the rows
//! that the agent gains and loses.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use shop_sql_rules::plan::VisibleTableSql;
use shop_sql_session::RealData;
use shop_sql_sqlite::{
    allowance,
    catalog::ObjectKind,
    connection::lossy_text,
    error::{Error, Result, catch_sql_error},
};
use shop_sql_syntax::token::tokens;

/// The most rows of one table on which its row filter is evaluated.
const MAX_EVALUATED_ROWS: usize = 100_000;

/// Which of a table's first rows pass its row filter.
pub struct RowFilterResults {
    /// The filter's result on each row, in the order of the table's primary key.
    pub rows: Vec<FilterResultForRow>,
    /// Whether every row of the table was evaluated, and not only the first ones.
    pub covers_whole_table: bool,
}

/// Whether one row passes its table's row filter.
pub struct FilterResultForRow {
    /// A short hash of the row's primary key, which shows if the table changed between two readings.
    pub primary_key_hash: u8,
    /// Whether the filter is true for the row, so that the agent sees the row.
    pub passes_filter: bool,
}

/// Evaluates a table's row filter on its first rows, for at most `time_limit`. Returns `None` unless
/// the table is an ordinary one, with a filter that can be run.
pub fn evaluate_row_filter(
    real: RealData,
    table: &str,
    time_limit: Duration,
) -> Result<Option<RowFilterResults>> {
    let Some(sql) = query_for_whether_each_row_passes_filter(real, table)? else { return Ok(None) };
    let mut rows = Vec::new();
    let outcome = allowance::run_with_time_limit(time_limit, || {
        real.connection.query_as_server(&sql, |row| {
            let mut hasher = DefaultHasher::new();
            lossy_text(row, 0).hash(&mut hasher);
            let primary_key_hash = hasher.finish() as u8;
            rows.push(FilterResultForRow { primary_key_hash, passes_filter: row.get(1)? });
            Ok(())
        })
    });
    let covers_whole_table = match outcome {
        Ok(_) => rows.len() <= MAX_EVALUATED_ROWS,
        Err(Error::AllowanceSpent) if !rows.is_empty() => false,
        Err(Error::AllowanceSpent | Error::Failed(_)) => return Ok(None),
        Err(other) => return Err(other),
    };
    rows.truncate(MAX_EVALUATED_ROWS);
    Ok(Some(RowFilterResults { rows, covers_whole_table }))
}

/// Writes a query that gives, for each of a table's first rows, its primary key as text and whether
/// it passes the row filter. Returns `None` if the table has no filter that can be run.
fn query_for_whether_each_row_passes_filter(real: RealData, table: &str) -> Result<Option<String>> {
    let Some(entry) = real.plan.entry(table) else { return Ok(None) };
    if entry.kind != ObjectKind::Table || entry.restriction().is_none() {
        return Ok(None);
    }
    let Ok(mut shape) = catch_sql_error(VisibleTableSql::for_entry(entry, real.resolver()))? else {
        return Ok(None);
    };
    // The filter moves from the `WHERE` clause to the results, so that every row is returned.
    let filter = shape.row_filter.take();
    let Some(filter) = filter else { return Ok(None) };
    // `policy diff` does not read the secret key, so its pseudonyms would differ from the agent's.
    if tokens(&filter).any(|token| token.is_name("pseudonym")) {
        return Ok(None);
    }
    let mut key_as_text = "''".to_owned();
    for key_part in &shape.stored_key {
        key_as_text += &format!(" || quote({})", key_part.expression);
    }
    let passes = format!("CASE WHEN {filter} THEN 1 ELSE 0 END");
    let select = shape.select_visible_rows(&[&key_as_text, &passes], &[], &shape.stored_key);
    // One row more than is evaluated shows whether the table goes on.
    Ok(Some(format!("{select} LIMIT {}", MAX_EVALUATED_ROWS + 1)))
}
