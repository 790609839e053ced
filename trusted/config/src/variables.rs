//! Works out the values of a policy's variables, from `--set` and the declared defaults.

use std::collections::BTreeMap;

use shop_sql_ipc::argument::ParameterValue;

use crate::settings::{ParameterDeclaration, ParameterKind, Policy};

/// The values of a policy's variables, by the variable's name.
pub type VariableValues = BTreeMap<String, ParameterValue>;

/// Gives each of the policy's variables a value, from `settings` or else from its default. Each
/// setting is the `NAME=VALUE` of one `--set`. Fails if a setting is wrong or a value is missing.
pub fn resolve_variables(policy: &Policy, settings: &[String]) -> Result<VariableValues, String> {
    for setting in settings {
        parse_set_flag(policy, setting)?;
    }
    let mut values = VariableValues::new();
    for name in policy.variables.keys() {
        values.insert(name.clone(), resolve_variable(policy, name, settings)?);
    }
    Ok(values)
}

/// Gives the policy's variable `name` its value, from `settings` or else from its default. The
/// settings of other variables are ignored.
pub fn resolve_variable(
    policy: &Policy,
    name: &str,
    settings: &[String],
) -> Result<ParameterValue, String> {
    let start = format!("{name}=");
    let own_settings: Vec<&String> =
        settings.iter().filter(|setting| setting.starts_with(&start)).collect();
    match own_settings[..] {
        [] => policy.variables.get(name).and_then(default_value_of).ok_or(format!(
            "the policy's variable {name} has no value. Give it with --set {name}=VALUE."
        )),
        [setting] => parse_set_flag(policy, setting),
        _ => Err(format!("--set {name} is given twice.")),
    }
}

/// Fails if `value` is empty text, unless that is the variable's default. An unset shell variable
/// or a blank claim would otherwise pass for a tenant. The error follows the value's name.
pub fn refuse_empty_value(
    variable: &ParameterDeclaration,
    value: &ParameterValue,
) -> Result<(), &'static str> {
    let empty = ParameterValue::String(String::new());
    if *value == empty && default_value_of(variable) != Some(empty) {
        return Err("is empty, which is allowed only if that is the variable's default.");
    }
    Ok(())
}

/// Parses the `NAME=VALUE` of one `--set` into a value of that variable's declared type.
fn parse_set_flag(policy: &Policy, setting: &str) -> Result<ParameterValue, String> {
    let Some((name, text)) = setting.split_once('=') else {
        return Err(format!("--set {setting} is not NAME=VALUE."));
    };
    let Some(declaration) = policy.variables.get(name) else {
        let declared_names: Vec<&str> = policy.variables.keys().map(String::as_str).collect();
        return Err(format!(
            "--set {name}: the policy has no such variable. It has: [{}].",
            declared_names.join(", ")
        ));
    };
    let value = parse_typed_value(declaration.kind, text)
        .map_err(|expected| format!("--set {name} takes {expected}, not {text:?}."))?;
    refuse_empty_value(declaration, &value).map_err(|mistake| format!("--set {name} {mistake}"))?;
    Ok(value)
}

/// Parses text as a value of the type `kind`. The error says in words what that type takes.
fn parse_typed_value(kind: ParameterKind, text: &str) -> Result<ParameterValue, &'static str> {
    match kind {
        ParameterKind::String => Ok(ParameterValue::String(text.into())),
        ParameterKind::Integer => {
            text.parse().map(ParameterValue::Integer).map_err(|_| "a whole number")
        }
        ParameterKind::Number => {
            if let Ok(integer) = text.parse() {
                return Ok(ParameterValue::Integer(integer));
            }
            match text.parse::<f64>() {
                Ok(real) if real.is_finite() => Ok(ParameterValue::Number(real)),
                _ => Err("a number"),
            }
        }
        ParameterKind::Boolean => {
            text.parse().map(ParameterValue::Boolean).map_err(|_| "true or false")
        }
    }
}

/// The default value of a variable or a parameter. Returns `None` if no default is declared, or if
/// the default is not of the declared type.
pub fn default_value_of(variable: &ParameterDeclaration) -> Option<ParameterValue> {
    parameter_value_from_json(variable.kind, variable.default.as_ref()?)
}

/// Converts a JSON value to a parameter's value of the type `kind`. Returns `None` if the JSON
/// value is not of that type.
pub fn parameter_value_from_json(
    kind: ParameterKind,
    value: &serde_json::Value,
) -> Option<ParameterValue> {
    match kind {
        ParameterKind::String => Some(ParameterValue::String(value.as_str()?.into())),
        kind => parse_typed_value(kind, &value.to_string()).ok(),
    }
}
