//! Reads the configuration: the policy, and which files are the database and the audit log.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use shop_sql_config::{AttachedFile, Config, PolicyError, PolicyFile, Problem, variables};

use crate::{attaching, comparing, database::Database, error::StartError, inherited, paths};

pub const DATABASE_VARIABLES: [&str; 2] = ["DATABASE_PATH", "SHOP_DB_PATH"];

/// What the command line says, as typed.
#[derive(Default)]
pub struct Flags {
    pub db: Option<PathBuf>,
    pub attach: Vec<OsString>,
    pub policy: Option<PathBuf>,
    /// In place of `policy`: one that has been read already.
    pub policy_file: Option<PolicyFile>,
    pub audit_log: Option<PathBuf>,
    pub caller: Option<String>,
    pub compat: bool,
    /// Each `--set`. None for a command that applies no rule, and so needs no variable.
    pub set: Option<Vec<String>>,
    /// The command needs a sealed copy, whatever the policy says.
    pub always_seal: bool,
    /// For `policy diff`.
    pub old_policy: Option<PathBuf>,
    /// For `policy check` and `diff` alone: the database, whatever else names one.
    pub against: Option<PathBuf>,
    /// `verify` sets this, since it gives no answer that could be taken for the user's own data.
    pub serves_nothing: bool,
}

pub struct Setup {
    pub config: Config,
    /// By number. The first is None for the built-in sample.
    pub(crate) databases: Vec<Option<Database>>,
    /// The key of `pseudonym()`.
    pub key: Option<PathBuf>,
    pub audit_key: Option<PathBuf>,
}

/// A path, and the flag or variable that gave it.
type Requested = (&'static str, PathBuf);

impl Setup {
    pub fn load(flags: &Flags, sample: &[u8]) -> Result<Self, StartError> {
        let root = paths::project_root();
        let mut requested = from_flag("--against", flags.against.as_deref())?;
        requested.extend(from_flag("--db", flags.db.as_deref())?);
        for variable in DATABASE_VARIABLES {
            if let Some(path) = env::var_os(variable).filter(|path| !path.is_empty()) {
                requested.push((variable, paths::absolute(path.as_ref(), root.as_deref())?));
            }
        }
        let default = root.map(|root| root.join(paths::DEFAULT_DATABASE));
        let chosen = requested.first().map(|(_, path)| path).or(default.as_ref());
        // This refuses a stderr that is the database, before even a mistake in the policy is printed there.
        let mut database = chosen.map(|path| Database::at(path)).transpose()?;
        let to_attach =
            flags.attach.iter().map(attaching::name_and_path).collect::<Result<Vec<_>, _>>()?;
        to_attach.iter().try_for_each(|(_, path)| Database::at(path).map(drop))?;

        let policy_file = match &flags.policy {
            Some(path) => PolicyFile::read(paths::absolute(path, None)?)?,
            None => flags.policy_file.clone().unwrap_or_else(PolicyFile::built_in),
        };
        let mut policy = policy_file
            .parse()
            .map_err(|error| StartError::BadPolicy(policy_file.clone(), error))?;
        if let (Some(path), None) = (&policy.database.path, &flags.against) {
            let path = from_policy(&policy_file, &["database", "path"], path)?;
            database = Some(Database::at(&path)?);
            refuse_overrides("database", &path, &requested)?;
        }
        let is_default = requested.is_empty() && policy.database.path.is_none();
        if is_default && !flags.serves_nothing {
            refuse_to_pass_over_own_file(default.as_deref())?;
        }
        attaching::add(&mut policy, to_attach)?;
        let (mut databases, mut attached) = (vec![database], BTreeMap::new());
        for (name, own) in &policy.databases {
            let path = from_policy(&policy_file, &["databases", name, "path"], &own.path)?;
            if path.is_dir() {
                return Err(format!(
                    "{} is a folder. Attach each database in it by its own path.",
                    path.display()
                )
                .into());
            }
            let database = Database::at(&path)?;
            attached.insert(
                name.clone(),
                AttachedFile { path, folder: database.folder().map(Path::to_owned) },
            );
            databases.push(Some(database));
        }
        Database::introduce(&mut databases);
        let logs = from_flag("--audit-log", flags.audit_log.as_deref())?;
        let mut audit_log = logs.first().map(|(_, path)| path.clone());
        if let Some(path) = &policy.audit.path {
            let path = from_policy(&policy_file, &["audit", "path"], path)?;
            refuse_overrides("audit log", &path, &logs)?;
            audit_log = Some(path);
        }
        let key = policy.secrets.key_file.as_ref();
        let key = key
            .map(|path| from_policy(&policy_file, &["secrets", "key_file"], path))
            .transpose()?;
        let audit_key = policy.audit.key_file.as_ref();
        let audit_key = audit_key
            .map(|path| from_policy(&policy_file, &["audit", "key_file"], path))
            .transpose()?;
        let own_files = [
            ("the policy file", &policy_file.path),
            ("the key", &key),
            ("the audit key", &audit_key),
            ("the audit log", &audit_log),
        ];
        refuse_one_file_for_two_jobs(&databases, &own_files)?;
        let set = flags.set.as_ref().filter(|_| flags.old_policy.is_none());
        let variables =
            set.map(|set| variables::resolve(&policy, set)).transpose()?.unwrap_or_default();
        policy.sealed.always = flags.always_seal;
        inherited::note_limits(&mut policy)?;
        let database = &databases[0];
        let mut config = Config {
            policy,
            policy_file,
            is_sample: is_default && default.is_none_or(|file| holds_exactly(&file, sample)),
            database: database.as_ref().map(|database| database.path.clone()),
            database_folder: database.as_ref().and_then(Database::folder).map(Path::to_owned),
            attached,
            audit_log,
            caller: flags.caller.clone(),
            compat: flags.compat,
            variables,
            old: None,
        };
        if let Some(path) = &flags.old_policy {
            comparing::add_old_policy(&mut config, path, flags.set.as_deref().unwrap_or_default())?;
        }
        let key = key.filter(|_| config.old.is_none());
        Ok(Self { config, databases, key, audit_key })
    }

    /// Where the databases' paths lead, and their side files, which need not exist.
    pub fn database_files(&self) -> impl Iterator<Item = &Path> {
        self.databases.iter().flatten().flat_map(Database::files)
    }
}

fn from_policy(file: &PolicyFile, key: &[&str], path: &Path) -> Result<PathBuf, StartError> {
    paths::absolute(path, file.path.as_deref().and_then(Path::parent)).map_err(|cause| {
        StartError::BadPolicy(file.clone(), PolicyError::At(Problem::new(key, cause)))
    })
}

/// Someone who has a `shop.db` of their own at hand would take the answers for its.
fn refuse_to_pass_over_own_file(served: Option<&Path>) -> Result<(), String> {
    let Ok(own) = paths::absolute(paths::DEFAULT_DATABASE.as_ref(), None) else { return Ok(()) };
    let is_served = served
        .is_some_and(|served| paths::identities(served).first() == paths::identities(&own).first());
    if is_served || !own.is_file() {
        return Ok(());
    }
    let served = served.map_or("the built-in sample".into(), |path| path.display().to_string());
    Err(format!(
        "no database is configured, and the default is {served}, not {} in the working directory. Choose one with --db PATH.",
        own.display()
    ))
}

fn holds_exactly(file: &Path, bytes: &[u8]) -> bool {
    fs::metadata(file).is_ok_and(|file| file.len() == bytes.len() as u64)
        && fs::read(file).is_ok_and(|own| own == bytes)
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
    databases: &[Option<Database>],
    others: &[(&str, &Option<PathBuf>)],
) -> Result<(), String> {
    let mut owners: HashMap<paths::Identity, &Path> = HashMap::new();
    for database in databases.iter().flatten() {
        let own: Vec<paths::Identity> = database.files().flat_map(paths::identities).collect();
        if let Some(other) = own.iter().find_map(|identity| owners.get(identity)) {
            return Err(format!(
                "{} and {} are one file, or one is a side file of the other. Serve each file under one name.",
                other.display(),
                database.path.display()
            ));
        }
        owners.extend(own.into_iter().map(|identity| (identity, database.path.as_path())));
    }
    let mut jobs: HashMap<paths::Identity, &str> = owners
        .into_keys()
        .map(|identity| (identity, "the database or a side file of it"))
        .collect();
    for &(job, path) in others {
        let Some(path) = path else { continue };
        for identity in paths::identities(path) {
            if let Some(other_job) = jobs.insert(identity, job) {
                return Err(format!(
                    "{job} {} is {other_job}. Choose another file.",
                    path.display()
                ));
            }
        }
    }
    Ok(())
}
