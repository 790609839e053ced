//! A role of the team: a named policy, as that policy was when the team file was loaded.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde_json::Value;
use shop_sql_config::{
    HidingMode, LandlockSetting, ParameterDeclaration, ParameterKind, PolicyFile,
    path_variables::PathTemplate,
    variables::{self, VariableValues},
};
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_supervisor::{SetupFlags, StartError, SupervisorSetup, resolve_symlinks};

use crate::{
    child_init::{ChildKind, LandlockRequirement, PolicyAssignment},
    team_file::TeamAuditSection,
};

/// A role from the team file, with its policy loaded.
pub struct TeamRole {
    /// The role's name in the team file.
    pub name: String,
    /// The absolute path of the role's policy file.
    pub policy_path: PathBuf,
    /// The text of the role's policy, as it was when the team file was loaded.
    pub policy: PolicyFile,
    /// The name of the policy's main database, for showing to the operator.
    pub database_name: String,
    /// The variables that the policy declares, by name. Each caller needs a value for each of them.
    pub declared_variables: BTreeMap<String, ParameterDeclaration>,
    /// The role's files that no caller may read directly: the databases, their journals and
    /// write-ahead logs, and the key of `pseudonym()`.
    pub secret_files: Vec<PathBuf>,
    /// The paths of the role's databases that hold a variable, and so name a file for each tenant.
    pub path_templates: Vec<PathTemplate>,
    /// Whether the policy withholds data by rules that are applied live, and not by a sealed copy.
    pub hides_live: bool,
    /// Whether the policy forbids running on a kernel without Landlock.
    pub landlock: LandlockRequirement,
    /// The version of the file that holds the key of `pseudonym()`, if the policy has such a key.
    key_version: Option<KeyFileVersion>,
}

/// Why a role's policy does not load.
pub enum RoleError {
    /// A sentence that gives the cause.
    Message(String),
    /// A trial that prints the cause. Only confined code words the mistakes in a policy's text.
    ExplainedBy(Box<ChildKind>),
}

impl<Text: Into<String>> From<Text> for RoleError {
    fn from(cause: Text) -> Self {
        Self::Message(cause.into())
    }
}

/// The inode and the modification time of a key file. The value changes when the file is written or
/// replaced, so the monitor can notice a new key without reading the key.
#[derive(Clone, Copy, PartialEq)]
pub struct KeyFileVersion {
    inode: u64,
    modified_seconds: i64,
    modified_nanoseconds: i64,
}

impl KeyFileVersion {
    /// Returns the present version of the key file at `path`, or `None` if it cannot be examined.
    pub fn of_file(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self {
            inode: file.ino(),
            modified_seconds: file.mtime(),
            modified_nanoseconds: file.mtime_nsec(),
        })
    }
}

/// Two roles are equal if they have the same name, policy text, files and key. A reload ends the
/// callers of each role that differs from its earlier self.
impl PartialEq for TeamRole {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.policy == other.policy
            && self.secret_files == other.secret_files
            && self.path_templates == other.path_templates
            && self.key_version == other.key_version
    }
}

impl TeamRole {
    /// Reads a role's policy file. Fails if the policy names no database, turns on exports, or
    /// names an audit log or an audit key that is not the team's.
    pub fn load(
        name: &str,
        policy_path: PathBuf,
        team_audit: &TeamAuditSection,
    ) -> Result<Self, RoleError> {
        let policy = PolicyFile::read(policy_path.clone())?;
        let flags = SetupFlags {
            policy_file: Some(policy.clone()),
            serves_no_data: true,
            ..SetupFlags::default()
        };
        let setup = match SupervisorSetup::load(&flags, &[]) {
            Ok(setup) => setup,
            Err(StartError::Message(cause)) => return Err(cause.into()),
            Err(_) => {
                let trial = policy_trial(policy, VariableValues::new());
                return Err(RoleError::ExplainedBy(Box::new(trial)));
            }
        };
        let config = &setup.config;
        if config.policy.database.path.is_none() {
            return Err("its policy must name its database, with database.path.".into());
        }
        if config.policy.exports.path.is_some() {
            return Err("its policy turns on exports, which the team service does not offer. \
                        Remove exports.path."
                .into());
        }
        if names_other_file(config.audit_log.as_deref(), team_audit.path.as_deref())
            || names_other_file(setup.audit_key.as_deref(), team_audit.key_file.as_deref())
        {
            return Err(
                "its policy has an [audit] that is not the team's. Move it to the team file."
                    .into(),
            );
        }
        let mut secret_files: Vec<PathBuf> = setup.database_files().map(Path::to_owned).collect();
        secret_files.extend(setup.pseudonym_key.clone());
        // The configured paths show a symlink on the way that a caller could point elsewhere.
        if !setup.path_templates.is_empty() {
            secret_files.extend(config.database.clone());
            secret_files.extend(config.attached.values().map(|file| file.path.clone()));
        }
        let landlock = if config.policy.sandbox.landlock == LandlockSetting::Required {
            LandlockRequirement::Required
        } else {
            LandlockRequirement::Optional
        };
        Ok(Self {
            name: name.into(),
            policy_path,
            policy,
            database_name: config.database_name(),
            declared_variables: config.policy.variables.clone(),
            secret_files,
            path_templates: setup.path_templates.clone(),
            hides_live: config.policy.restricts_data()
                && config.policy.access.hiding == HidingMode::Live,
            landlock,
            key_version: setup.pseudonym_key.as_deref().and_then(KeyFileVersion::of_file),
        })
    }

    /// Fails if a caller may not have `value` for the policy's variable `name`. The error is a clause
    /// that follows the value's name.
    pub fn check_value(&self, name: &str, value: &ParameterValue) -> Result<(), &'static str> {
        variables::refuse_empty_value(&self.declared_variables[name], value)?;
        for template in &self.path_templates {
            template.check_value(name, value)?;
        }
        Ok(())
    }

    /// Lists the folders that would hold the files of the tenant with these values, and are missing.
    pub fn missing_tenant_folders(&self, values: &VariableValues) -> Vec<PathBuf> {
        let mut missing = Vec::new();
        for template in &self.path_templates {
            let Ok(below_folder) = template.fill(values) else { continue };
            let folder = template.fixed_folder.join(below_folder).with_file_name("");
            if !folder.is_dir() {
                missing.push(folder);
            }
        }
        missing
    }

    /// Describes the child that tests whether the role's policy fits its database, with a stand-in
    /// value for each variable that has no default.
    pub fn trial(&self) -> ChildKind {
        let mut values = VariableValues::new();
        for (name, variable) in &self.declared_variables {
            let stand_in: Value = match variable.kind {
                ParameterKind::String => "".into(),
                ParameterKind::Boolean => false.into(),
                ParameterKind::Integer | ParameterKind::Number => 0.into(),
            };
            let value = variables::default_value_of(variable)
                .or(variables::parameter_value_from_json(variable.kind, &stand_in));
            if let Some(value) = value {
                values.insert(name.clone(), value);
            }
        }
        policy_trial(self.policy.clone(), values)
    }
}

/// Returns whether a policy names a file, and that file is not the one that the team file names.
fn names_other_file(policy_path: Option<&Path>, team_path: Option<&Path>) -> bool {
    match (policy_path, team_path) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(policy_path), Some(team_path)) => {
            resolve_symlinks(policy_path) != resolve_symlinks(team_path)
        }
    }
}

/// Describes a confined child that reads a policy's SQL, checks the policy against its database,
/// and prints any mistake on stderr.
fn policy_trial(policy: PolicyFile, variables: VariableValues) -> ChildKind {
    ChildKind::PolicyTrial(PolicyAssignment { policy, variables, audit_log: None })
}
