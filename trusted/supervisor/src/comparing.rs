//! The configuration of `policy diff`, which has two policies and needs no key or variable.

use std::path::Path;

use shop_sql_config::{Config, Policy, PolicyFile, variables, variables::Variables};

use crate::{error::StartError, paths};

pub fn add_old_policy(config: &mut Config, path: &Path, set: &[String]) -> Result<(), StartError> {
    let policy_file = PolicyFile::read(paths::absolute(path, None)?)?;
    let policy =
        policy_file.parse().map_err(|error| StartError::BadPolicy(policy_file.clone(), error))?;
    config.variables = known_values(&config.policy, &policy, set)?;
    config.old = Some(Box::new(Config {
        variables: known_values(&policy, &config.policy, set)?,
        policy,
        policy_file,
        is_sample: false,
        database: None,
        database_folder: None,
        attached: Default::default(),
        audit_log: None,
        caller: None,
        compat: false,
        old: None,
    }));
    Ok(())
}

/// A variable may lack a value, and a `--set` may be for the other policy alone.
fn known_values(policy: &Policy, other: &Policy, set: &[String]) -> Result<Variables, String> {
    let name = |setting: &String| setting.split('=').next().unwrap_or_default().to_owned();
    let is_own =
        |name: String| policy.variables.contains_key(&name) || !other.variables.contains_key(&name);
    let own: Vec<String> = set.iter().filter(|setting| is_own(name(setting))).cloned().collect();
    let mut valued = policy.clone();
    valued.variables.retain(|key, variable| {
        variable.default.is_some() || own.iter().any(|setting| name(setting) == *key)
    });
    variables::resolve(&valued, &own)
}
