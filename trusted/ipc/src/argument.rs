//! The value of a query's parameter or of a policy's variable.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    String(String),
    Integer(i64),
    Number(f64),
    Boolean(bool),
    Null,
}

impl Argument {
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
