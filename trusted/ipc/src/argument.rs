//! The value of a query's parameter or of a policy's variable.

use serde::{Deserialize, Serialize};

/// The value of a query's parameter or of a policy's variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ParameterValue {
    /// A parameter's value that is text.
    String(String),
    /// A parameter's value that is a whole number.
    Integer(i64),
    /// A parameter's value that is a floating-point number.
    Number(f64),
    /// A parameter's value that is true or false.
    Boolean(bool),
    /// A parameter's value that is SQL's NULL.
    Null,
}

impl ParameterValue {
    /// Converts the parameter's value to the JSON value of the same type.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::String(text) => text.as_str().into(),
            Self::Integer(integer) => (*integer).into(),
            Self::Number(real) => (*real).into(),
            Self::Boolean(truth) => (*truth).into(),
            Self::Null => serde_json::Value::Null,
        }
    }
}
