//! `query_database`'s `params`: a JSON object, as text or as itself.

use serde_json::Value;
use shop_sql_ipc::argument::Argument;
use shop_sql_messages::failure::{Code, Failure, cut};

const EXAMPLE: &str = r#"For the SQL's :name and :least, pass {"name": "O'Brien", "least": 5}."#;

/// Sorted by name.
pub fn read(given: &Value) -> Result<Vec<(String, Argument)>, Failure> {
    let invalid = |message: String| Code::InvalidArgument.because(message).hint(EXAMPLE);
    let parsed = match given {
        Value::String(text) if text.trim().is_empty() => &Value::Null,
        Value::String(text) => &serde_json::from_str(text)
            .map_err(|cause| invalid(format!("params is not JSON: {cause}.")))?,
        other => other,
    };
    let object = match parsed {
        Value::Null => return Ok(Vec::new()),
        Value::Object(object) => object,
        other => {
            return Err(invalid(format!(
                "params must be a JSON object, not {}.",
                cut(&other.to_string(), 100)
            )));
        }
    };
    let mut values = Vec::new();
    for (key, value) in object {
        let name = key.strip_prefix(':').unwrap_or(key);
        if name != key && object.contains_key(name) {
            return Err(invalid(format!("params gives both {name} and {key}.")));
        }
        values.push((name.to_owned(), argument(name, value)?));
    }
    values.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(values)
}

fn argument(name: &str, value: &Value) -> Result<Argument, Failure> {
    let invalid = |what: &str, hint: String| {
        Err(Code::InvalidArgument.because(format!("params.{name} is {what}.")).hint(hint))
    };
    match value {
        Value::Null => Ok(Argument::Null),
        Value::Bool(truth) => Ok(Argument::Boolean(*truth)),
        Value::String(text) => Ok(Argument::String(text.clone())),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => Ok(Argument::Integer(integer)),
            (None, Some(real)) if number.is_f64() => Ok(Argument::Number(real)),
            _ => invalid(
                "too large for an integer",
                "Pass it as a string, or as a real such as 1e19.".into(),
            ),
        },
        Value::Array(_) => invalid(
            "an array, and only a single value can be bound",
            format!(
                "Pass the array as a string of JSON, and write IN (SELECT value FROM json_each(:{name}))."
            ),
        ),
        Value::Object(_) => invalid(
            "an object, and only a single value can be bound",
            format!(
                "Pass JSON as a string. For a BLOB, pass its hex digits and write unhex(:{name})."
            ),
        ),
    }
}
