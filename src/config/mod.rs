//! Everything that is decided before the sandbox closes: the policy, the database and the audit log.

mod paths;
mod policy_file;
mod validation;

use std::{
    env,
    path::{Path, PathBuf},
};

pub use paths::real as real_path;
pub use policy_file::PolicyFile;
use shop_sql_wire::{call::Problem, policy::Policy};

use crate::{
    cli::{Options, Stop},
    supervisor::Database,
};

pub const SAMPLE: &[u8] = include_bytes!("../../shop.db");
const DATABASE_VARIABLES: [&str; 2] = ["DATABASE_PATH", "SHOP_DB_PATH"];

pub struct Config {
    pub policy: Policy,
    pub policy_file: PolicyFile,
    /// None for the built-in sample.
    pub database: Option<Database>,
    pub audit_log: Option<PathBuf>,
    pub compat: bool,
}

/// A path, and the flag or variable that gave it.
type Requested = (&'static str, PathBuf);

impl Config {
    pub fn load(options: &Options) -> Result<Self, Stop> {
        let root = paths::project_root();
        let mut databases = from_flag("--db", options.db.as_deref())?;
        for variable in DATABASE_VARIABLES {
            if let Some(path) = env::var_os(variable).filter(|path| !path.is_empty()) {
                databases.push((variable, paths::absolute(path.as_ref(), root.as_deref())?));
            }
        }
        let default = root.map(|root| root.join(paths::DEFAULT_DATABASE));
        // Before anything, even a mistake in the policy, is printed into it.
        let unless_reviewed = databases.first().map(|(_, path)| path).or(default.as_ref());
        let unless_reviewed = unless_reviewed.map(|path| Database::at(path)).transpose()?;

        let policy_file = PolicyFile::read(options.policy.as_deref())?;
        let policy = policy_file.parse()?;
        let reviewed = |key: &str, path: &Option<PathBuf>| {
            let path = path.as_deref().map(|path| paths::absolute(path, policy_file.folder())).transpose();
            path.map_err(|cause| policy_file.describe(&[Problem::new(&[key, "path"], cause)]))
        };
        let database = match reviewed("database", &policy.database.path)? {
            Some(path) => {
                let database = Database::at(&path)?;
                refuse_overrides("database", &path, &databases)?;
                Some(database)
            }
            None => unless_reviewed,
        };
        let mut logs = from_flag("--audit-log", options.audit_log.as_deref())?;
        let audit_log = match reviewed("audit", &policy.audit.path)? {
            Some(path) => refuse_overrides("audit log", &path, &logs).map(|()| Some(path))?,
            None => logs.pop().map(|(_, path)| path),
        };
        let config = Self { policy, policy_file, database, audit_log, compat: options.compat.is_some() };
        config.refuse_log_that_is_something_else()?;
        Ok(config)
    }

    /// As people are shown it.
    pub fn database_name(&self) -> String {
        self.database
            .as_ref()
            .map_or("the built-in sample".into(), |database| database.path.display().to_string())
    }

    pub fn database_folder(&self) -> Option<&Path> {
        self.database.as_ref().and_then(Database::folder)
    }

    fn refuse_log_that_is_something_else(&self) -> Result<(), String> {
        let Some(log) = &self.audit_log else { return Ok(()) };
        let parts = self
            .database
            .iter()
            .flat_map(Database::files)
            .map(|part| (part, "the database or a side file of it"));
        let mut others = parts.chain(self.policy_file.path.as_deref().map(|path| (path, "the policy file")));
        match others.find(|(other, _)| paths::same_file(log, other)) {
            Some((_, what)) => {
                Err(format!("the audit log {} is {what}. Choose another file.", log.display()))
            }
            None => Ok(()),
        }
    }
}

fn from_flag(flag: &'static str, path: Option<&Path>) -> Result<Vec<Requested>, String> {
    path.into_iter().map(|path| Ok((flag, paths::absolute(path, None)?))).collect()
}

fn refuse_overrides(what: &str, reviewed: &Path, requested: &[Requested]) -> Result<(), String> {
    match requested.iter().find(|(_, path)| paths::real(path) != paths::real(reviewed)) {
        Some((origin, path)) => Err(format!(
            "{origin} names {}, but the policy's {what} is {}. A reviewed policy is never overridden: \
             leave out {origin}, or change the policy.",
            path.display(),
            reviewed.display()
        )),
        None => Ok(()),
    }
}
