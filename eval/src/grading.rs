//! Whether a submitted answer is the expected one.

use serde_json::Value;

/// Amounts are asked for to the cent.
const TOLERANCE: f64 = 0.006;

/// Keys that `expected` lacks are ignored.
pub fn is_right(given: &Value, expected: &Value, ordered: bool) -> bool {
    let same = |given, expected| is_right(given, expected, ordered);
    match (given, expected) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().all(|(key, value)| same(&given[key], value))
        }
        (Value::Array(given), Value::Array(expected)) if given.len() != expected.len() => false,
        (Value::Array(given), Value::Array(expected)) if ordered => {
            given.iter().zip(expected).all(|(a, b)| same(a, b))
        }
        // No expected list repeats an element, so finding each in a list of equal length is a full match.
        (Value::Array(given), Value::Array(expected)) => {
            expected.iter().all(|b| given.iter().any(|a| same(a, b)))
        }
        (Value::Number(a), Value::Number(b)) => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() < TOLERANCE)
        }
        _ => given == expected,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_order_and_rounding_are_forgiven() {
        for (given, expected, ordered, right) in [
            (json!([2, 1]), json!([1, 2]), false, true),
            (json!([2, 1]), json!([1, 2]), true, false),
            (json!([1, 1]), json!([1, 2]), false, false),
            (json!([1, 2, 3]), json!([1, 2]), false, false),
            (json!(10.0), json!(10.004), false, true),
            (json!(10.01), json!(10.0), false, false),
            (json!("10"), json!(10), false, false),
            (json!({}), json!({ "value": 0 }), false, false),
        ] {
            assert_eq!(is_right(&given, &expected, ordered), right, "{given} against {expected}");
        }
    }
}
