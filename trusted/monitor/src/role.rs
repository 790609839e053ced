//! A role: a policy, as it was when the team file was loaded.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use shop_sql_config::{
    LandlockNeed, Parameter, ParameterKind, PolicyFile, variables, variables::Variables,
};
use shop_sql_supervisor::{Flags, Setup, StartError, real};

use crate::{
    child::Child,
    file::Audit,
    messages::{Assignment, Orders},
};

pub struct Role {
    pub name: String,
    pub policy: PolicyFile,
    pub database: String,
    pub variables: BTreeMap<String, Parameter>,
    /// The databases, their side files and the key.
    pub private_files: Vec<PathBuf>,
    pub needs_landlock: bool,
    key_stamp: Option<Stamp>,
}

/// It changes when a file is written or replaced.
pub type Stamp = (u64, i64, i64);

pub fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}

/// A reload ends the callers of a role that is no longer equal.
impl PartialEq for Role {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.policy, &self.private_files, self.key_stamp)
            == (&other.name, &other.policy, &other.private_files, other.key_stamp)
    }
}

impl Role {
    pub fn load(name: &str, path: PathBuf, audit: &Audit) -> Result<Self, String> {
        let policy = PolicyFile::read(path)?;
        let flags =
            Flags { policy_file: Some(policy.clone()), serves_nothing: true, ..Flags::default() };
        let setup = match Setup::load(&flags, &[]) {
            Ok(setup) => setup,
            Err(StartError::Because(cause)) => return Err(cause),
            Err(_) => return Err(try_out(policy, Variables::new()).err().unwrap_or_default()),
        };
        let config = &setup.config;
        if config.policy.database.path.is_none() {
            return Err("its policy must name its database, with database.path.".into());
        }
        let differs = |own: &Option<PathBuf>, teams: &Option<PathBuf>| {
            own.is_some() && own.as_deref().map(real) != teams.as_deref().map(real)
        };
        if differs(&config.audit_log, &audit.path) || differs(&setup.audit_key, &audit.key_file) {
            return Err(
                "its policy has an [audit] that is not the team's. Move it to the team file."
                    .into(),
            );
        }
        Ok(Self {
            name: name.into(),
            policy,
            database: config.database_name(),
            variables: config.policy.variables.clone(),
            private_files: setup
                .database_files()
                .chain(setup.key.as_deref())
                .map(Path::to_owned)
                .collect(),
            needs_landlock: config.policy.sandbox.landlock == LandlockNeed::Required,
            key_stamp: setup.key.as_deref().and_then(stamp),
        })
    }

    /// Fails if the policy has a mistake or does not fit its database.
    pub fn try_out(&self) -> Result<(), String> {
        let any_value = |(name, variable): (&String, &Parameter)| {
            let value = match variable.kind {
                ParameterKind::String => "".into(),
                ParameterKind::Boolean => false.into(),
                ParameterKind::Integer | ParameterKind::Number => 0.into(),
            };
            Some((
                name.clone(),
                variables::default_of(variable).or(variables::from_json(variable.kind, &value))?,
            ))
        };
        try_out(self.policy.clone(), self.variables.iter().filter_map(any_value).collect())
    }
}

/// A confined child reads the policy's SQL, and words any mistake.
fn try_out(policy: PolicyFile, variables: Variables) -> Result<(), String> {
    let orders = Orders::Trial(Assignment { policy, variables, audit_log: None });
    Child::succeeds(&orders, false)
        .then_some(())
        .ok_or("its policy cannot be served, for the reason above.".into())
}
