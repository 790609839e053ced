//! Reads the argument `params` of `query_database`, which holds the values for the SQL's `:name`
//! placeholders.

use serde_json::Value;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::failure::{CallFailure, FailureCode};

use super::json_values::quote_json_in_error;

/// The hint that shows the agent a valid `params` argument, after it has sent a malformed one.
const PARAMS_EXAMPLE_HINT: &str =
    r#"For the SQL's :name and :least, pass {"name": "O'Brien", "least": 5}."#;

/// Returns the name and the SQL value of each placeholder in a `params` argument, sorted by name.
/// The argument is a JSON object, or a string that holds one. A key may start with `:`.
pub fn parse_sql_params(params: &Value) -> Result<Vec<(String, ParameterValue)>, CallFailure> {
    let parsed = match params {
        Value::String(text) if text.trim().is_empty() => return Ok(Vec::new()),
        Value::String(text) => &serde_json::from_str(text)
            .map_err(|cause| malformed_params_failure(format!("params is not JSON: {cause}.")))?,
        other => other,
    };
    let object = match parsed {
        Value::Null => return Ok(Vec::new()),
        Value::Object(object) => object,
        other => {
            let quoted = quote_json_in_error(other);
            let message = format!("params must be a JSON object, not {quoted}.");
            return Err(malformed_params_failure(message));
        }
    };
    let mut values = Vec::new();
    for (key, value) in object {
        let name = key.strip_prefix(':').unwrap_or(key);
        if name != key && object.contains_key(name) {
            return Err(malformed_params_failure(format!("params gives both {name} and {key}.")));
        }
        values.push((name.to_owned(), placeholder_value_from_json(name, value)?));
    }
    values.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(values)
}

/// Converts the JSON value for the placeholder `name` to the SQL value to bind. Fails for an array,
/// an object, and an integer beyond 64 signed bits.
fn placeholder_value_from_json(name: &str, value: &Value) -> Result<ParameterValue, CallFailure> {
    match value {
        Value::Null => Ok(ParameterValue::Null),
        Value::Bool(boolean) => Ok(ParameterValue::Boolean(*boolean)),
        Value::String(text) => Ok(ParameterValue::String(text.clone())),
        Value::Number(number) => {
            if let Some(integer) = number.as_i64() {
                return Ok(ParameterValue::Integer(integer));
            }
            if number.is_f64()
                && let Some(real) = number.as_f64()
            {
                return Ok(ParameterValue::Number(real));
            }
            Err(unbindable_value_failure(name, "too large for an integer")
                .with_hint("Pass it as a string, or as a real such as 1e19."))
        }
        Value::Array(_) => {
            let hint = format!(
                "Pass the array as a string of JSON, and write \
                 IN (SELECT value FROM json_each(:{name}))."
            );
            let reason = "an array, and only a single value can be bound";
            Err(unbindable_value_failure(name, reason).with_hint(hint))
        }
        Value::Object(_) => {
            let hint = format!(
                "Pass JSON as a string. For a BLOB, pass its hex digits and write unhex(:{name})."
            );
            let reason = "an object, and only a single value can be bound";
            Err(unbindable_value_failure(name, reason).with_hint(hint))
        }
    }
}

/// Returns the failure of a call whose `params` argument is malformed as a whole, with an example
/// as its hint.
fn malformed_params_failure(message: String) -> CallFailure {
    FailureCode::InvalidArgument.with_message(message).with_hint(PARAMS_EXAMPLE_HINT)
}

/// Returns the failure of a call whose value for the placeholder `name` cannot be bound in SQLite.
fn unbindable_value_failure(name: &str, reason: &str) -> CallFailure {
    FailureCode::InvalidArgument.with_message(format!("params.{name} is {reason}."))
}
