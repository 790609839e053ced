//! Reads the configuration: the policy, and which files are the database and the audit log.

use std::{
    env,
    path::{Path, PathBuf},
};

use nix::sys::resource::{Resource, getrlimit};
use shop_sql_policy::{Config, InheritedLimit, PolicyError, PolicyFile, Problem, variables};
use shop_sql_wire::supervision::Part;

use crate::{comparing, database::Database, error::StartError, paths};

/// The byte of a database's header that is 1, or 2 in WAL mode.
const JOURNAL_FORMAT: usize = 19;
pub const DATABASE_VARIABLES: [&str; 2] = ["DATABASE_PATH", "SHOP_DB_PATH"];

/// What the command line says, as typed.
#[derive(Default)]
pub struct Flags {
    pub db: Option<PathBuf>,
    pub policy: Option<PathBuf>,
    pub audit_log: Option<PathBuf>,
    pub compat: bool,
    /// Each `--set`. None for a command that applies no rule, and so needs no variable.
    pub set: Option<Vec<String>>,
    /// The command needs a sealed copy, whatever the policy says.
    pub always_seal: bool,
    /// For `policy diff`.
    pub old_policy: Option<PathBuf>,
    /// For `policy check` and `diff` alone: the database, whatever else names one.
    pub against: Option<PathBuf>,
}

pub struct Setup {
    pub config: Config,
    /// None for the built-in sample.
    pub(crate) database: Option<Database>,
    /// Of `pseudonym()`.
    pub(crate) key: Option<PathBuf>,
    pub(crate) audit_key: Option<PathBuf>,
}

/// A path, and the flag or variable that gave it.
type Requested = (&'static str, PathBuf);

impl Setup {
    pub fn load(flags: &Flags) -> Result<Self, StartError> {
        let root = paths::project_root();
        let mut databases = from_flag("--against", flags.against.as_deref())?;
        databases.extend(from_flag("--db", flags.db.as_deref())?);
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
        let mut policy =
            policy_file.parse().map_err(|error| StartError::BadPolicy(policy_file.clone(), error))?;
        if let (Some(path), None) = (&policy.database.path, &flags.against) {
            let path = from_policy(&policy_file, ["database", "path"], path)?;
            database = Some(Database::at(&path)?);
            refuse_overrides("database", &path, &databases)?;
        }
        let logs = from_flag("--audit-log", flags.audit_log.as_deref())?;
        let mut audit_log = logs.first().map(|(_, path)| path.clone());
        if let Some(path) = &policy.audit.path {
            let path = from_policy(&policy_file, ["audit", "path"], path)?;
            refuse_overrides("audit log", &path, &logs)?;
            audit_log = Some(path);
        }
        let key = policy.secrets.key_file.as_ref();
        let key = key.map(|path| from_policy(&policy_file, ["secrets", "key_file"], path)).transpose()?;
        let audit_key = policy.audit.key_file.as_ref();
        let audit_key =
            audit_key.map(|path| from_policy(&policy_file, ["audit", "key_file"], path)).transpose()?;
        let own_files = [
            ("the policy file", &policy_file.path),
            ("the key", &key),
            ("the audit key", &audit_key),
            ("the audit log", &audit_log),
        ];
        refuse_one_file_for_two_jobs(database.as_ref(), &own_files)?;
        let set = flags.set.as_ref().filter(|_| flags.old_policy.is_none());
        let variables = set.map(|set| variables::resolve(&policy, set)).transpose()?.unwrap_or_default();
        policy.sealed.always = flags.always_seal;
        policy.limits.inherited_memory = inherited_memory_limit(policy.limits.memory_mib);
        let header = database.as_ref().and_then(|database| database.header(Part::Database));
        let mut config = Config {
            has_rollback_journal: header.is_some_and(|header| header[JOURNAL_FORMAT] == 1),
            policy,
            policy_file,
            database: database.as_ref().map(|database| database.path.clone()),
            database_folder: database.as_ref().and_then(Database::folder).map(Path::to_owned),
            audit_log,
            compat: flags.compat,
            variables,
            old: None,
        };
        if let Some(path) = &flags.old_policy {
            comparing::add_old_policy(&mut config, path, flags.set.as_deref().unwrap_or_default())?;
        }
        let key = key.filter(|_| config.old.is_none());
        Ok(Self { config, database, key, audit_key })
    }
}

fn from_policy(file: &PolicyFile, key: [&str; 2], path: &Path) -> Result<PathBuf, StartError> {
    paths::absolute(path, file.path.as_deref().and_then(Path::parent))
        .map_err(|cause| StartError::BadPolicy(file.clone(), PolicyError::At(Problem::new(&key, cause))))
}

/// A limit of the launching process's that a worker meets before the policy's.
fn inherited_memory_limit(memory_mib: u64) -> Option<InheritedLimit> {
    let mib = |resource| getrlimit(resource).map_or(u64::MAX, |(soft, _)| soft >> 20);
    let (data, address_space) = (mib(Resource::RLIMIT_DATA), mib(Resource::RLIMIT_AS));
    let limit = InheritedLimit { mib: data.min(address_space), is_address_space: address_space < data };
    (limit.mib < memory_mib).then_some(limit)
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

fn refuse_one_file_for_two_jobs(
    database: Option<&Database>,
    others: &[(&str, &Option<PathBuf>)],
) -> Result<(), String> {
    let database_files = database.into_iter().flat_map(Database::files);
    let mut taken: Vec<(&str, &Path)> =
        database_files.map(|file| ("the database or a side file of it", file)).collect();
    for &(job, path) in others {
        let Some(path) = path else { continue };
        if let Some((other_job, _)) = taken.iter().find(|(_, other)| paths::same_file(path, other)) {
            return Err(format!("{job} {} is {other_job}. Choose another file.", path.display()));
        }
        taken.push((job, path));
    }
    Ok(())
}
