//! Converts the JSON value of an argument to a number or a boolean. Hosts often send these as text,
//! so `"20"` and `20.0` both count as 20.

use serde_json::Value;
use shop_sql_config::ParameterKind;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::failure::truncate_with_mark;

/// The bound up to which an `f64` holds every integer exactly. Beyond it, a JSON number with a
/// fraction or an exponent may not be the integer that was meant.
const MAX_EXACT_F64_INTEGER: u64 = 1 << 53;
/// The most bytes of a caller's JSON value that an error message repeats.
const MAX_QUOTED_VALUE_BYTES: usize = 100;

/// Returns a caller's JSON value as text for an error message, truncated if it is long.
pub fn quote_json_in_error(value: &Value) -> String {
    truncate_with_mark(&value.to_string(), MAX_QUOTED_VALUE_BYTES)
}

/// Converts a JSON value to the SQL value for a named query's parameter of the type `kind`. The
/// error says what kind of value was expected.
pub fn json_to_sql_argument(
    kind: ParameterKind,
    value: &Value,
) -> Result<ParameterValue, &'static str> {
    match kind {
        ParameterKind::String => {
            value.as_str().map(|text| ParameterValue::String(text.into())).ok_or("a string")
        }
        ParameterKind::Integer => json_to_exact_integer(value)
            .map(ParameterValue::Integer)
            .ok_or("a whole number of at most 64 bits"),
        ParameterKind::Boolean => {
            json_to_bool(value).map(ParameterValue::Boolean).ok_or("true or false")
        }
        ParameterKind::Number => {
            // A large integer is bound as an integer, since a floating-point number would round it.
            if let Some(integer) = json_to_exact_integer(value)
                && integer.unsigned_abs() > MAX_EXACT_F64_INTEGER
            {
                return Ok(ParameterValue::Integer(integer));
            }
            json_to_finite_number(value).map(ParameterValue::Number).ok_or("a number")
        }
    }
}

/// Reads a JSON number, or a string that spells one, as a finite floating-point number.
fn json_to_finite_number(value: &Value) -> Option<f64> {
    let number: f64 = match value {
        Value::String(text) => text.trim().parse().ok()?,
        other => other.as_f64()?,
    };
    if number.is_finite() { Some(number) } else { None }
}

/// Reads a JSON number, or a string that spells one, as an integer. Returns `None` if the number
/// has a fraction, or may have been rounded.
pub fn json_to_exact_integer(value: &Value) -> Option<i64> {
    let written_as_integer = match value {
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_i64(),
    };
    if written_as_integer.is_some() {
        return written_as_integer;
    }
    let number = json_to_finite_number(value)?;
    let is_exact_integer = number.fract() == 0.0 && number.abs() < MAX_EXACT_F64_INTEGER as f64;
    if is_exact_integer { Some(number as i64) } else { None }
}

/// Reads a JSON number, or a string that spells one, as an integer. A number beyond 64 bits becomes
/// the nearest 64-bit integer, which suits a value that is about to be clamped.
pub fn json_to_saturated_integer(value: &Value) -> Option<i64> {
    let number = json_to_finite_number(value)?;
    if number.fract() == 0.0 { Some(number as i64) } else { None }
}

/// Reads a JSON boolean, or the string `true` or `false` in any letter case.
pub fn json_to_bool(value: &Value) -> Option<bool> {
    match value {
        Value::String(text) => text.trim().to_ascii_lowercase().parse().ok(),
        other => other.as_bool(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn integers_are_read_in_any_spelling_but_never_rounded() {
        for (value, expected) in [
            (json!("20"), Some(20)),
            (json!(20.0), Some(20)),
            (json!(" 2e1 "), Some(20)),
            (json!("9007199254740993"), Some(9007199254740993)),
            (json!(9007199254740993.0), None),
            (json!("9223372036854775808"), None),
            (json!(20.5), None),
            (json!("NaN"), None),
            (json!(true), None),
        ] {
            assert_eq!(json_to_exact_integer(&value), expected, "{value}");
        }
    }
}
