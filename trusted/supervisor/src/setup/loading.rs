//! Reads the policy, and decides which files are the databases, the audit log and the keys.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use shop_sql_config::{
    AttachedDatabaseFile, Policy, PolicyFile, ServerConfig, Tool,
    path_variables::PathTemplate,
    variables::{self, VariableValues},
};

use super::{
    attach_flags::{AttachFlag, add_attached_databases, parse_attach_flag},
    export_folder::{choose_export_folder, refuse_export_folder_near_files},
    file_conflicts::{
        RequestedPath, refuse_file_with_two_uses, refuse_ignoring_local_database,
        refuse_overriding_policy_path,
    },
    flags::SetupFlags,
    inherited_limits::{check_descriptor_limit, record_inherited_limits},
    policy_databases::{locate_policy_database, path_templates},
    policy_diff::add_old_policy,
    policy_file::{parse_policy_file, resolve_policy_path},
};
use crate::{database::ServedDatabase, error::StartError, paths};

/// The environment variables that can name the main database. The first one that is set counts.
pub const DATABASE_PATH_VARIABLES: [&str; 2] = ["DATABASE_PATH", "SHOP_DB_PATH"];

/// Everything that the supervisor needs to start: the configuration that its children share, and
/// the paths of the files that only the supervisor opens.
pub struct SupervisorSetup {
    /// The server's configuration, which every child process inherits.
    pub config: ServerConfig,
    /// The served databases, by number. The first entry is `None` if the main database is the
    /// sample that is built into the binary.
    pub(crate) databases: Vec<Option<ServedDatabase>>,
    /// The paths of the policy's databases that hold a variable. Each one's fixed folder is
    /// absolute, and has its symlinks resolved.
    pub path_templates: Vec<PathTemplate>,
    /// The path of the key of the SQL function `pseudonym()`, if one is needed.
    pub pseudonym_key: Option<PathBuf>,
    /// The path of the key of the audit log's hash chain, if the policy names one.
    pub audit_key: Option<PathBuf>,
}

impl SupervisorSetup {
    /// Works out the configuration from the command line's flags, the environment and the policy
    /// file. `sample` is the bytes of the sample database that is built into the binary.
    pub fn load(flags: &SetupFlags, sample: &[u8]) -> Result<Self, StartError> {
        // The databases that the flags and the environment name are looked at before the policy. If
        // stderr is one of them, not even a mistake in the policy may be printed there.
        let default_folder = paths::find_default_database_folder();
        let requested_paths = requested_database_paths(flags, default_folder.as_deref())?;
        let default_path =
            default_folder.map(|folder| folder.join(paths::DEFAULT_DATABASE_FILE_NAME));
        let mut main_database = match (requested_paths.first(), &default_path) {
            (Some(requested), _) => Some(ServedDatabase::at_path(&requested.path)?),
            (None, Some(path)) => Some(ServedDatabase::at_path(path)?),
            (None, None) => None,
        };
        let attach_flags = parse_and_check_attach_flags(flags)?;

        let policy_file = match &flags.policy {
            Some(path) => PolicyFile::read(paths::absolute_path(path, None)?)?,
            None => flags.policy_file.clone().unwrap_or_else(PolicyFile::built_in),
        };
        let mut policy = parse_policy_file(&policy_file)?;

        // If the policy names the main database, only `--against` can choose another.
        if let (Some(path), None) = (&policy.database.path, &flags.against_database) {
            let key = ["database", "path"];
            let database =
                locate_policy_database(&policy, &policy_file, &key, path, &flags.path_values)?;
            refuse_overriding_policy_path("database", &database.configured_path, &requested_paths)?;
            main_database = Some(database);
        }
        let uses_default_database = requested_paths.is_empty() && policy.database.path.is_none();
        if uses_default_database && !flags.serves_no_data {
            refuse_ignoring_local_database(default_path.as_deref())?;
        }

        add_attached_databases(&mut policy, attach_flags)?;
        let mut databases = vec![main_database];
        let mut attached = BTreeMap::new();
        for (name, section) in &policy.databases {
            let key = ["databases", name, "path"];
            let database = locate_policy_database(
                &policy,
                &policy_file,
                &key,
                &section.path,
                &flags.path_values,
            )?;
            let path = database.configured_path.clone();
            if path.is_dir() {
                return Err(StartError::Message(format!(
                    "{} is a folder. Attach each database in it by its own path.",
                    path.display()
                )));
            }
            let folder = database.folder().map(Path::to_owned);
            attached.insert(name.clone(), AttachedDatabaseFile { path, folder });
            databases.push(Some(database));
        }
        ServedDatabase::share_served_paths(&mut databases);
        let path_templates = path_templates(&policy, &policy_file)?;

        let audit_log = choose_audit_log_path(flags, &policy, &policy_file)?;
        let mut pseudonym_key =
            resolve_key_path(&policy_file, "secrets", policy.secrets.key_file.as_deref())?;
        let audit_key = resolve_key_path(&policy_file, "audit", policy.audit.key_file.as_deref())?;
        let other_files = [
            ("the policy file", policy_file.path.as_deref()),
            ("the key", pseudonym_key.as_deref()),
            ("the audit key", audit_key.as_deref()),
            ("the audit log", audit_log.as_deref()),
        ];
        refuse_file_with_two_uses(&databases, &other_files)?;

        let export_folder =
            choose_export_folder(flags.export_dir.as_deref(), &policy, &policy_file)?;
        if let Some(folder) = &export_folder {
            refuse_export_folder_near_files(folder, &databases, &path_templates, &other_files)?;
            policy.exports.path.get_or_insert_with(|| folder.clone());
        }
        let export_folder =
            if policy.offers_tool(Tool::ExportQuery) { export_folder } else { None };

        // `policy diff` gets its variables below, where a variable may be left without a value.
        let variables = match (&flags.variable_settings, &flags.old_policy) {
            (Some(settings), None) => variables::resolve_variables(&policy, settings)?,
            _ => VariableValues::new(),
        };
        policy.sealed.always_seal = flags.always_seal;
        record_inherited_limits(&mut policy.limits);
        check_descriptor_limit(&policy)?;

        let main_database = databases[0].as_ref();
        let is_sample = uses_default_database
            && default_path.is_none_or(|path| file_has_contents(&path, sample));
        let mut config = ServerConfig {
            policy,
            policy_file,
            is_sample,
            database: main_database.map(|database| database.configured_path.clone()),
            database_folder: main_database.and_then(ServedDatabase::folder).map(Path::to_owned),
            attached,
            audit_log,
            export_folder,
            caller: flags.caller.clone(),
            compat: flags.compat,
            variables,
            old_policy_config: None,
        };
        if let Some(path) = &flags.old_policy {
            add_old_policy(
                &mut config,
                path,
                flags.variable_settings.as_deref().unwrap_or_default(),
            )?;
            // `policy diff` needs no key, so none is opened.
            pseudonym_key = None;
        }
        Ok(Self { config, databases, path_templates, pseudonym_key, audit_key })
    }

    /// The paths of every served database's main, `-wal`, `-shm` and `-journal` files, with
    /// symlinks resolved. The files need not exist.
    pub fn database_files(&self) -> impl Iterator<Item = &Path> {
        self.databases.iter().flatten().flat_map(ServedDatabase::file_paths)
    }
}

/// Lists the paths that the flags and the environment give for the main database, the one with the
/// highest precedence first. A relative path in the environment is taken from `default_folder`.
fn requested_database_paths(
    flags: &SetupFlags,
    default_folder: Option<&Path>,
) -> Result<Vec<RequestedPath>, String> {
    let mut requested_paths = Vec::new();
    for (flag, path) in [("--against", &flags.against_database), ("--db", &flags.db)] {
        if let Some(path) = path {
            let path = paths::absolute_path(path, None)?;
            requested_paths.push(RequestedPath { flag_or_variable: flag, path });
        }
    }
    for variable in DATABASE_PATH_VARIABLES {
        let value = env::var_os(variable).unwrap_or_default();
        if !value.is_empty() {
            let path = paths::absolute_path(value.as_ref(), default_folder)?;
            requested_paths.push(RequestedPath { flag_or_variable: variable, path });
        }
    }
    Ok(requested_paths)
}

/// Parses each `--attach` flag. Fails if stdin, stdout or stderr is a file of one of those
/// databases.
fn parse_and_check_attach_flags(flags: &SetupFlags) -> Result<Vec<AttachFlag>, StartError> {
    let mut attach_flags = Vec::new();
    for value in &flags.attach {
        attach_flags.push(parse_attach_flag(value)?);
    }
    for flag in &attach_flags {
        ServedDatabase::at_path(&flag.path)?;
    }
    Ok(attach_flags)
}

/// Chooses the audit log's path: the policy's if it has one, and otherwise that of `--audit-log`.
/// Fails if the two name different files.
fn choose_audit_log_path(
    flags: &SetupFlags,
    policy: &Policy,
    policy_file: &PolicyFile,
) -> Result<Option<PathBuf>, StartError> {
    let flag_path = match &flags.audit_log {
        Some(path) => Some(paths::absolute_path(path, None)?),
        None => None,
    };
    let Some(policy_path) = &policy.audit.path else { return Ok(flag_path) };
    let policy_path = resolve_policy_path(policy_file, &["audit", "path"], policy_path)?;
    if let Some(path) = flag_path {
        let requested = RequestedPath { flag_or_variable: "--audit-log", path };
        refuse_overriding_policy_path("audit log", &policy_path, &[requested])?;
    }
    Ok(Some(policy_path))
}

/// Makes absolute the path that a section of the policy gives as its `key_file`, if it gives one.
fn resolve_key_path(
    policy_file: &PolicyFile,
    section: &str,
    key_file: Option<&Path>,
) -> Result<Option<PathBuf>, StartError> {
    let Some(path) = key_file else { return Ok(None) };
    resolve_policy_path(policy_file, &[section, "key_file"], path).map(Some)
}

/// Whether the file at `path` holds exactly these bytes. It is read only if it has the same length.
fn file_has_contents(path: &Path, expected: &[u8]) -> bool {
    let has_same_length = fs::metadata(path).is_ok_and(|file| file.len() == expected.len() as u64);
    has_same_length && fs::read(path).is_ok_and(|contents| contents == expected)
}
