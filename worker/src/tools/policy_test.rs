//! Runs one of the policy's `[[tests]]` as the agent, and compares its rows with the expected ones.
//! The outcome may end up in a CI log, so it quotes no value.

use rusqlite::{Row, Statement, types::ValueRef};
use serde_json::Value;
use shop_sql_config::PolicyTest;
use shop_sql_messages::{call::CallAnswer, findings::PolicyTestReply, json::to_json};
use shop_sql_sqlite::{
    connection::bind_named_arguments,
    error::{Error, Result},
};
use shop_sql_syntax::{admission, no_schema, resolve_query};

use crate::{
    advice::{diagnose_sql_error, prepare_with_hints},
    context::ToolContext,
};

/// Runs a test from the policy on the agent's view, and answers with how its result differs from
/// the expected one, if it does.
pub fn run_policy_test(context: &ToolContext, test: &PolicyTest) -> Result<CallAnswer> {
    let query = admission::admit_with_placeholders(&test.sql)?;
    let mut statement = prepare_with_hints(context.agent_view, &query)?;
    bind_named_arguments(&mut statement, &Vec::from_iter(context.settings.variables.clone()))?;
    let convert_error = |error| diagnose_sql_error(context.agent_view, error, &query);
    compare_with_expected_rows(&mut statement, test, &convert_error)
}

/// Runs the compiled statement of a policy's test, and answers with how its rows differ from those
/// that the test expects. The rows' order counts only if the test's SQL has an `ORDER BY`.
pub fn compare_with_expected_rows(
    statement: &mut Statement,
    test: &PolicyTest,
    convert_error: &dyn Fn(rusqlite::Error) -> Error,
) -> Result<CallAnswer> {
    let column_count = statement.column_count();
    let in_any_order =
        resolve_query(&test.sql, &no_schema).is_ok_and(|tree| tree.root().order.is_empty());
    let expected_rows = test.rows.as_deref().unwrap_or_default();
    let mut unmatched_rows: Vec<&Vec<Value>> = expected_rows.iter().collect();
    let mut row_count = 0_u64;
    let mut first_unexpected_row = None;
    let mut cursor = statement.raw_query();
    while let Some(row) = cursor.next().map_err(convert_error)? {
        row_count += 1;
        let candidate_count = if in_any_order { unmatched_rows.len() } else { 1 };
        let matching_index = unmatched_rows
            .iter()
            .take(candidate_count)
            .position(|expected| expected.len() == column_count && row_equals(row, expected));
        if let Some(index) = matching_index {
            unmatched_rows.remove(index);
        } else if first_unexpected_row.is_none() {
            first_unexpected_row = Some(row_count);
        }
    }

    let counts = format!(
        "it gave {row_count} row(s) of {column_count} column(s), where {} row(s) are expected",
        expected_rows.len()
    );
    let difference = if let Some(code) = &test.error {
        Some(format!("it succeeded, where {code} is expected"))
    } else if let Some(row_number) = first_unexpected_row {
        Some(format!("{counts}, and row {row_number} is not the expected one"))
    } else if !unmatched_rows.is_empty() {
        Some(counts)
    } else {
        None
    };
    Ok(CallAnswer::new(to_json(&PolicyTestReply { difference }), row_count))
}

/// Whether a result row has, column by column, the values that a policy's test expects.
fn row_equals(row: &Row, expected_values: &[Value]) -> bool {
    expected_values.iter().enumerate().all(|(column, expected)| {
        row.get_ref(column).is_ok_and(|actual| value_equals(actual, expected))
    })
}

/// Whether a value from SQLite equals the value that a policy's test expects. A boolean stands for
/// 0 or 1, and an integer equals a real number of the same size.
fn value_equals(actual: ValueRef, expected: &Value) -> bool {
    match (actual, expected) {
        (ValueRef::Integer(integer), Value::Bool(truth)) => integer == i64::from(*truth),
        (ValueRef::Integer(integer), _) if expected.is_i64() => expected.as_i64() == Some(integer),
        (ValueRef::Integer(integer), _) => expected.as_f64() == Some(integer as f64),
        (ValueRef::Real(real), _) => expected.as_f64() == Some(real),
        (ValueRef::Text(text), Value::String(expected)) => text == expected.as_bytes(),
        // TOML has no null, so a test writes NULL as the empty table `{}`.
        (ValueRef::Null, Value::Object(table)) => table.is_empty(),
        _ => false,
    }
}
