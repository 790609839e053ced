//! Reads small samples of a table's columns, from which `stored_as` tells how their values are
//! stored.
//!
//! The samples are read with the agent's rights, so nothing withheld can show in what is said of
//! them.

use std::time::Duration;

use rusqlite::{Row, types::ValueRef};
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::{
    allowance,
    catalog::TableColumn,
    error::{DatabaseFault, Error, Result},
    sampling::{SamplingLimits, TableSampler},
};
use shop_sql_syntax::names::quote_name;

use super::stored_as::{ColumnSample, SampledValue};

/// How many rows, instructions and milliseconds the sample of one table may take.
const SAMPLING_LIMITS: SamplingLimits = SamplingLimits {
    max_rows: 300,
    rowid_ranges: 20,
    max_progress_ticks: 1000,
    max_duration: Duration::from_millis(250),
};
/// A column whose sample has fewer values than this counts as sparse, and is searched further.
const MIN_SAMPLED_VALUES: usize = 5;
/// The values of a sparse column, which is mostly NULL or empty, are looked for in this many rows.
const SPARSE_COLUMN_SEARCH_ROWS: usize = 20_000;
/// The search of a sparse column, which is mostly NULL or empty, stops after finding this many
/// values.
const SPARSE_COLUMN_MAX_VALUES: usize = 60;
/// A value that is longer than this many bytes is left out of a sample.
const MAX_SAMPLED_VALUE_BYTES: usize = 20_000;

/// Samples of some of one table's columns.
pub struct TableSample {
    /// The sample of each requested column, in the order of the request.
    pub columns: Vec<ColumnSample>,
    /// How many of the table's rows were read, without the further search of sparse columns.
    pub rows_read: usize,
}

/// Returns what follows `FROM` in a query for all of a table's rows, in the table's own order. The
/// text ends in a `WHERE` clause that is always true.
pub fn table_scan_sql(table_sql: &str, columns: &[TableColumn]) -> String {
    // Naming every column keeps SQLite from taking each one's rows from a different index.
    let mut mentions = String::new();
    for column in columns.iter().filter(|column| !column.generated) {
        mentions += &format!(" WHEN {} THEN 1", quote_name(&column.name));
    }
    format!("{table_sql} WHERE CASE WHEN 1 THEN 1{mentions} END")
}

/// Whether an error merely ends a query that was run for advice: the SQL failed, ran out of its
/// budget, or met a damaged page. The call goes on, and its own query will meet the fault if it
/// must.
pub(super) fn only_ends_advice(error: &Error) -> bool {
    matches!(
        error,
        Error::Failed(_)
            | Error::AllowanceSpent
            | Error::DatabaseUnavailable(DatabaseFault::Damaged(_))
    )
}

/// Samples those of a table's `columns` that stand at `wanted_positions`. With `rowid_sql`, the SQL
/// for the table's rowid, rows are read from all over the table and not only from its start.
///
/// If the reading fails or runs out of its budget, the samples hold what was read until then.
pub(super) fn sample_columns(
    agent: &AgentVisibleDatabase,
    table_sql: &str,
    rowid_sql: Option<&str>,
    columns: &[TableColumn],
    wanted_positions: &[usize],
) -> Result<TableSample> {
    let mut samples = Vec::new();
    for &position in wanted_positions {
        samples.push(ColumnSample {
            column_name: columns[position].name.clone(),
            declared_type: columns[position].declared_type.clone(),
            values: Vec::new(),
            covers_whole_column: false,
        });
    }
    let table_scan = table_scan_sql(table_sql, columns);
    let results: Vec<String> = samples.iter().map(value_unless_long_sql).collect();
    let select = format!("SELECT {} FROM {table_scan}", results.join(", "));

    let sampler =
        TableSampler { compile: &|sql| agent.compile_for_tool(sql), table: table_sql, rowid_sql };
    let mut rows_read = 0;
    let has_read_all_rows = sampler.visit_sample(&select, &SAMPLING_LIMITS, &mut |row| {
        rows_read += 1;
        for (index, sample) in samples.iter_mut().enumerate() {
            sample.values.extend(sampled_value(row, index));
        }
    });
    let outcome = match has_read_all_rows {
        Ok(true) => {
            for sample in &mut samples {
                sample.covers_whole_column = true;
            }
            Ok(())
        }
        Ok(false) => allowance::run_with_time_and_tick_limit(
            SAMPLING_LIMITS.max_duration,
            SAMPLING_LIMITS.max_progress_ticks,
            || search_sparse_columns(agent, &table_scan, &mut samples),
        ),
        Err(error) => Err(error),
    };
    match outcome {
        Err(error) if !only_ends_advice(&error) => Err(error),
        _ => Ok(TableSample { columns: samples, rows_read }),
    }
}

/// Reads more rows for each column whose sample has too few values, and adds what it finds to that
/// sample.
fn search_sparse_columns(
    agent: &AgentVisibleDatabase,
    table_scan: &str,
    samples: &mut [ColumnSample],
) -> Result<()> {
    for sample in samples {
        if sample.present_values().len() >= MIN_SAMPLED_VALUES {
            continue;
        }
        let value = value_unless_long_sql(sample);
        let first_rows =
            format!("SELECT {value} AS v FROM {table_scan} LIMIT {SPARSE_COLUMN_SEARCH_ROWS}");
        let mut statement = agent.compile_for_tool(&format!(
            "SELECT v FROM ({first_rows}) WHERE v NOT IN ('', 'NA', 'NULL', '-') LIMIT {SPARSE_COLUMN_MAX_VALUES}"
        ))?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            sample.values.extend(sampled_value(row, 0));
        }
    }
    Ok(())
}

/// Returns SQL that gives a sampled column's value, or NULL if the value is too long for a sample.
fn value_unless_long_sql(sample: &ColumnSample) -> String {
    let column = quote_name(&sample.column_name);
    format!("CASE WHEN octet_length({column}) <= {MAX_SAMPLED_VALUE_BYTES} THEN {column} END")
}

/// Copies the value at `index` out of a row. A NULL gives `None`.
fn sampled_value(row: &Row, index: usize) -> Option<SampledValue> {
    match row.get_ref_unwrap(index) {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(SampledValue::Integer(integer)),
        ValueRef::Real(real) => Some(SampledValue::Real(real)),
        ValueRef::Text(bytes) => {
            Some(SampledValue::Text(String::from_utf8_lossy(bytes).into_owned()))
        }
        ValueRef::Blob(bytes) => Some(SampledValue::Blob(bytes.into())),
    }
}
