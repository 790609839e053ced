//! The values of a policy's variables, from `--set` and the defaults.

use std::collections::BTreeMap;

use shop_sql_ipc::argument::Argument;

use crate::settings::{Parameter, ParameterKind, Policy};

pub type Variables = BTreeMap<String, Argument>;

/// Each of `settings` is `NAME=VALUE`.
pub fn resolve(policy: &Policy, settings: &[String]) -> Result<Variables, String> {
    let mut values = Variables::new();
    for setting in settings {
        let (name, text) =
            setting.split_once('=').ok_or_else(|| format!("--set {setting} is not NAME=VALUE."))?;
        let Some(declared) = policy.variables.get(name) else {
            let known: Vec<&str> = policy.variables.keys().map(String::as_str).collect();
            return Err(format!(
                "--set {name}: the policy has no such variable. It has: [{}].",
                known.join(", ")
            ));
        };
        let value = parse(declared.kind, text)
            .map_err(|wanted| format!("--set {name} takes {wanted}, not {text:?}."))?;
        if values.insert(name.into(), value).is_some() {
            return Err(format!("--set {name} is given twice."));
        }
    }
    for (name, declared) in &policy.variables {
        if !values.contains_key(name) {
            let missing = || {
                format!(
                    "the policy's variable {name} has no value. Give it with --set {name}=VALUE."
                )
            };
            values.insert(name.clone(), default_of(declared).ok_or_else(missing)?);
        }
    }
    Ok(values)
}

fn parse(kind: ParameterKind, text: &str) -> Result<Argument, &'static str> {
    let real = || text.parse().ok().filter(|real: &f64| real.is_finite()).map(Argument::Number);
    let integer = text.parse().ok().map(Argument::Integer);
    match kind {
        ParameterKind::String => Ok(Argument::String(text.into())),
        ParameterKind::Integer => integer.ok_or("a whole number"),
        ParameterKind::Number => integer.or_else(real).ok_or("a number"),
        ParameterKind::Boolean => text.parse().map(Argument::Boolean).map_err(|_| "true or false"),
    }
}

/// None if there is none, or it is not of the variable's type.
pub fn default_of(variable: &Parameter) -> Option<Argument> {
    from_json(variable.kind, variable.default.as_ref()?)
}

/// None if the value is not of this type.
pub fn from_json(kind: ParameterKind, value: &serde_json::Value) -> Option<Argument> {
    match kind {
        ParameterKind::String => Some(Argument::String(value.as_str()?.into())),
        kind => parse(kind, &value.to_string()).ok(),
    }
}
