//! Builds a tool call's arguments from a command's SQL and its `--param NAME=VALUE` flags.

use serde_json::{Map, Value, json};
use shop_sql_flags::PageFlags;

/// Returns the arguments `sql` and `params` for the tool `query_database`. The SQL declares no
/// types, so each `--param` value gets the type that its text suggests.
pub fn query_database_arguments(sql: &str, flags: &PageFlags) -> Result<Value, String> {
    if flags.param.is_empty() {
        return Ok(json!({ "sql": sql }));
    }
    Ok(json!({ "sql": sql, "params": param_flags_as_json(flags, json_scalar_or_text)? }))
}

/// Returns the arguments for one of the policy's named queries. Each `--param` value is passed as
/// text, since the tool converts it to the parameter's declared type.
pub fn named_query_arguments(flags: &PageFlags) -> Result<Value, String> {
    param_flags_as_json(flags, |text| Value::String(text.into()))
}

/// Returns the `--param` flags as a JSON object, with each value converted by `to_json_value`.
/// Fails if a name is given twice.
fn param_flags_as_json(
    flags: &PageFlags,
    to_json_value: fn(&str) -> Value,
) -> Result<Value, String> {
    let mut params = Map::new();
    for (name, text) in &flags.param {
        if params.contains_key(name) {
            return Err(format!("--param {name} is given twice."));
        }
        params.insert(name.clone(), to_json_value(text));
    }
    Ok(params.into())
}

/// Reads `text` as a JSON number, `true`, `false`, `null` or quoted string if it is one. Any other
/// text becomes a JSON string as it stands.
fn json_scalar_or_text(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(Value::Array(_) | Value::Object(_)) | Err(_) => Value::String(text.into()),
        Ok(scalar) => scalar,
    }
}
