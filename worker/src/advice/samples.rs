//! Small samples of what the agent sees, from which a column's storage is judged. They are read as
//! the agent, so nothing withheld can show in what is said of them.

use std::time::Duration;

use rusqlite::{Row, types::ValueRef};
use shop_sql_session::AgentView;
use shop_sql_sqlite::{
    allowance,
    catalog::Column,
    error::{DatabaseFault, Error, Result},
    sampling::{Effort, Sampler},
};
use shop_sql_syntax::names::quote;

use super::stored_as::{Sample, Value};

const EFFORT: Effort =
    Effort { rows: 300, stretches: 5, ticks: 1000, time: Duration::from_millis(250) };
/// A column with fewer values than this in those rows is looked for among so many more.
const FEW_VALUES: usize = 5;
const SPARSE_ROWS: usize = 20_000;
const MAX_VALUE_BYTES: usize = 20_000;

/// What follows `FROM` in a query for all of a table's rows, in the table's own order.
pub fn all_rows_of(table: &str, columns: &[Column]) -> String {
    // Naming every column keeps SQLite from taking each one's rows from a different index.
    let stored = columns.iter().filter(|column| !column.generated);
    let every_column: String =
        stored.map(|column| format!(" WHEN {} THEN 1", quote(&column.name))).collect();
    format!("{table} WHERE CASE WHEN 1 THEN 1{every_column} END")
}

/// `table` and `key` are SQL. Returns the samples, and the number of rows that were read.
pub(super) fn sample(
    agent: &AgentView,
    table: &str,
    key: Option<&str>,
    columns: &[Column],
    wanted: &[usize],
) -> Result<(Vec<Sample>, usize)> {
    let new = |&at: &usize| {
        let Column { name, declared_type, .. } = columns[at].clone();
        Sample { name, declared_type, values: Vec::new(), is_whole: false }
    };
    let mut samples: Vec<Sample> = wanted.iter().map(new).collect();
    let short = |sample: &Sample| {
        format!(
            "CASE WHEN octet_length({0}) <= {MAX_VALUE_BYTES} THEN {0} END",
            quote(&sample.name)
        )
    };
    let select = format!(
        "SELECT {} FROM {}",
        samples.iter().map(short).collect::<Vec<_>>().join(", "),
        all_rows_of(table, columns)
    );
    let (sampler, mut rows) = (Sampler { compile: &|sql| agent.prepare(sql), table, key }, 0);
    let outcome = sampler.visit(&select, &EFFORT, &mut |row| {
        rows += 1;
        add_row(row, &mut samples);
    });
    let outcome = outcome.and_then(|is_whole| {
        samples.iter_mut().for_each(|sample| sample.is_whole = is_whole);
        let mut sparse = samples
            .iter_mut()
            .filter(|sample| !is_whole && sample.real_values().len() < FEW_VALUES);
        allowance::within_ticks(EFFORT.time, EFFORT.ticks, || {
            sparse.try_for_each(|sample| {
                let some = format!(
                    "SELECT {} AS v FROM {} LIMIT {SPARSE_ROWS}",
                    short(sample),
                    all_rows_of(table, columns)
                );
                let mut statement = agent.prepare(&format!(
                    "SELECT v FROM ({some}) WHERE v NOT IN ('', 'NA', 'NULL', '-') LIMIT 60"
                ))?;
                let mut cursor = statement.raw_query();
                while let Some(row) = cursor.next()? {
                    add_row(row, std::slice::from_mut(sample));
                }
                Ok(())
            })
        })
    });
    match outcome {
        // It is judged on what was read. The call's own query will meet the fault, if it must.
        Err(
            Error::Failed(_)
            | Error::AllowanceSpent
            | Error::Unavailable(DatabaseFault::Damaged(_)),
        )
        | Ok(()) => Ok((samples, rows)),
        Err(other) => Err(other),
    }
}

fn add_row(row: &Row, samples: &mut [Sample]) {
    for (at, sample) in samples.iter_mut().enumerate() {
        sample.values.push(match row.get_ref_unwrap(at) {
            ValueRef::Null => continue,
            ValueRef::Integer(integer) => Value::Integer(integer),
            ValueRef::Real(real) => Value::Real(real),
            ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
            ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
        });
    }
}
