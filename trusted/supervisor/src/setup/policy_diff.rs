//! Completes the configuration for `policy diff`, which compares two policies. That command needs
//! no key, and no value for a variable.

use std::{collections::BTreeMap, path::Path};

use shop_sql_config::{Policy, PolicyFile, ServerConfig, variables, variables::VariableValues};

use super::policy_file::parse_policy_file;
use crate::{error::StartError, paths};

/// Reads the older policy of `policy diff` from `path`, and adds it to the configuration. The
/// variables of both policies get their values from `settings`, the `NAME=VALUE` of each `--set`.
pub fn add_old_policy(
    config: &mut ServerConfig,
    path: &Path,
    settings: &[String],
) -> Result<(), StartError> {
    let old_policy_file = PolicyFile::read(paths::absolute_path(path, None)?)?;
    let old_policy = parse_policy_file(&old_policy_file)?;
    config.variables = resolve_variables_with_values(&config.policy, &old_policy, settings)?;
    let old_variables = resolve_variables_with_values(&old_policy, &config.policy, settings)?;
    config.old_policy_config = Some(Box::new(ServerConfig {
        policy: old_policy,
        policy_file: old_policy_file,
        is_sample: false,
        database: None,
        database_folder: None,
        attached: BTreeMap::new(),
        audit_log: None,
        export_folder: None,
        caller: None,
        compat: false,
        variables: old_variables,
        old_policy_config: None,
    }));
    Ok(())
}

/// Resolves those variables of `policy` that have a default or a `--set`, and leaves out the rest.
/// A `--set` for a variable that only `other_policy` declares is ignored.
fn resolve_variables_with_values(
    policy: &Policy,
    other_policy: &Policy,
    settings: &[String],
) -> Result<VariableValues, String> {
    let mut own_settings = Vec::new();
    for setting in settings {
        let name = variable_name_in_setting(setting);
        let is_only_for_other_policy =
            !policy.variables.contains_key(name) && other_policy.variables.contains_key(name);
        if !is_only_for_other_policy {
            own_settings.push(setting.clone());
        }
    }
    let mut reduced_policy = policy.clone();
    reduced_policy.variables.retain(|name, variable| {
        let is_set = own_settings.iter().any(|setting| variable_name_in_setting(setting) == name);
        is_set || variable.default.is_some()
    });
    variables::resolve_variables(&reduced_policy, &own_settings)
}

/// The `NAME` in the `NAME=VALUE` of a `--set` flag, or the whole text if it has no `=`.
fn variable_name_in_setting(setting: &str) -> &str {
    match setting.split_once('=') {
        Some((name, _)) => name,
        None => setting,
    }
}
