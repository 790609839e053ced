//! Runs one of the policy's `[[tests]]` as the agent, and compares its rows. The outcome may end up
//! in a CI log, so it quotes no value.

use rusqlite::{Statement, types::ValueRef};
use serde_json::Value;
use shop_sql_config::PolicyTest;
use shop_sql_messages::{call::Answer, findings::Comparison, json::to_json};
use shop_sql_sqlite::{
    connection::bind,
    error::{Error, Result},
};
use shop_sql_syntax::{admission, no_schema, read};

use crate::{
    advice::{diagnose, prepare},
    job::Job,
};

pub fn run(job: &Job, test: &PolicyTest) -> Result<Answer> {
    let query = admission::admit_with_placeholders(&test.sql)?;
    let mut statement = prepare(job.agent, &query)?;
    bind(&mut statement, &Vec::from_iter(job.settings.variables.clone()))?;
    compare(&mut statement, test, &|error| diagnose(job.agent, error, &query))
}

pub fn compare(
    statement: &mut Statement,
    test: &PolicyTest,
    worded: &dyn Fn(rusqlite::Error) -> Error,
) -> Result<Answer> {
    let width = statement.column_count();
    let in_any_order = read(&test.sql, &no_schema).is_ok_and(|tree| tree.root().order.is_empty());
    let expected = test.rows.as_deref().unwrap_or_default();
    let mut missing: Vec<&Vec<Value>> = expected.iter().collect();
    let (mut count, mut first_unexpected) = (0_u64, None);
    let mut cursor = statement.raw_query();
    while let Some(row) = cursor.next().map_err(worded)? {
        count += 1;
        let is_this = |wanted: &&Vec<Value>| {
            wanted.len() == width
                && wanted
                    .iter()
                    .enumerate()
                    .all(|(at, value)| row.get_ref(at).is_ok_and(|got| is_same(got, value)))
        };
        match missing.iter().take(if in_any_order { usize::MAX } else { 1 }).position(is_this) {
            Some(at) => drop(missing.remove(at)),
            None => drop(first_unexpected.get_or_insert(count)),
        }
    }
    let counts = format!(
        "it gave {count} row(s) of {width} column(s), where {} row(s) are expected",
        expected.len()
    );
    let difference = match first_unexpected {
        Some(row) => Some(format!("{counts}, and row {row} is not the expected one")),
        None => (!missing.is_empty()).then_some(counts),
    };
    let succeeded =
        test.error.as_ref().map(|code| format!("it succeeded, where {code} is expected"));
    Ok(Answer::new(to_json(&Comparison { difference: succeeded.or(difference) }), count))
}

fn is_same(got: ValueRef, wanted: &Value) -> bool {
    match (got, wanted) {
        (ValueRef::Integer(integer), Value::Bool(truth)) => integer == i64::from(*truth),
        (ValueRef::Integer(integer), _) if wanted.is_i64() => wanted.as_i64() == Some(integer),
        (ValueRef::Integer(integer), _) => wanted.as_f64() == Some(integer as f64),
        (ValueRef::Real(real), _) => wanted.as_f64() == Some(real),
        (ValueRef::Text(text), Value::String(wanted)) => text == wanted.as_bytes(),
        // TOML has no null.
        (ValueRef::Null, Value::Object(empty)) => empty.is_empty(),
        _ => false,
    }
}
