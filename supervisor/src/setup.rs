//! Reads the configuration: the policy, and which files are the database and the audit log.

use std::{
    env,
    path::{Path, PathBuf},
};

use shop_sql_policy::{Config, PolicyError, PolicyFile, Problem};

use crate::{database::Database, error::StartError, paths};

const DATABASE_VARIABLES: [&str; 2] = ["DATABASE_PATH", "SHOP_DB_PATH"];

/// What the command line says, as typed.
#[derive(Default)]
pub struct Flags {
    pub db: Option<PathBuf>,
    pub policy: Option<PathBuf>,
    pub audit_log: Option<PathBuf>,
    pub compat: bool,
}

pub struct Setup {
    pub config: Config,
    /// None for the built-in sample.
    pub(crate) database: Option<Database>,
}

/// A path, and the flag or variable that gave it.
type Requested = (&'static str, PathBuf);

impl Setup {
    pub fn load(flags: &Flags) -> Result<Self, StartError> {
        let root = paths::project_root();
        let mut databases = from_flag("--db", flags.db.as_deref())?;
        for variable in DATABASE_VARIABLES {
            if let Some(path) = env::var_os(variable).filter(|path| !path.is_empty()) {
                databases.push((variable, paths::absolute(path.as_ref(), root.as_deref())?));
            }
        }
        let default = root.map(|root| root.join(paths::DEFAULT_DATABASE));
        let chosen = databases.first().map(|(_, path)| path).or(default.as_ref());
        // Before anything, even a mistake in the policy, is printed into it.
        let mut database = chosen.map(|path| Database::at(path)).transpose()?;

        let policy_file = match &flags.policy {
            Some(path) => PolicyFile::read(paths::absolute(path, None)?)?,
            None => PolicyFile::built_in(),
        };
        let policy =
            policy_file.parse().map_err(|error| StartError::BadPolicy(policy_file.clone(), error))?;
        if let Some(path) = &policy.database.path {
            let path = from_policy(&policy_file, "database", path)?;
            database = Some(Database::at(&path)?);
            refuse_overrides("database", &path, &databases)?;
        }
        let logs = from_flag("--audit-log", flags.audit_log.as_deref())?;
        let mut audit_log = logs.first().map(|(_, path)| path.clone());
        if let Some(path) = &policy.audit.path {
            let path = from_policy(&policy_file, "audit", path)?;
            refuse_overrides("audit log", &path, &logs)?;
            audit_log = Some(path);
        }
        if let Some(log) = &audit_log {
            refuse_log_that_is_something_else(log, database.as_ref(), &policy_file)?;
        }
        let config = Config {
            policy,
            policy_file,
            database: database.as_ref().map(|database| database.path.clone()),
            database_folder: database.as_ref().and_then(Database::folder).map(Path::to_owned),
            audit_log,
            compat: flags.compat,
        };
        Ok(Self { config, database })
    }
}

fn from_policy(file: &PolicyFile, section: &str, path: &Path) -> Result<PathBuf, StartError> {
    paths::absolute(path, file.path.as_deref().and_then(Path::parent)).map_err(|cause| {
        StartError::BadPolicy(file.clone(), PolicyError::At(Problem::new(&[section, "path"], cause)))
    })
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

fn refuse_log_that_is_something_else(
    log: &Path,
    database: Option<&Database>,
    policy_file: &PolicyFile,
) -> Result<(), String> {
    let is_log = |other: &Path| paths::same_file(log, other);
    let what = if database.is_some_and(|database| database.files().any(is_log)) {
        "the database or a side file of it"
    } else if policy_file.path.as_deref().is_some_and(is_log) {
        "the policy file"
    } else {
        return Ok(());
    };
    Err(format!("the audit log {} is {what}. Choose another file.", log.display()))
}
