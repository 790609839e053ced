//! Holds everything that is decided before any process is confined, as plain data.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use shop_sql_sandbox::profile::SandboxProfile;

use crate::{
    file::PolicyFile,
    roles::{ProcessRole, allow_exports},
    settings::Policy,
    variables::VariableValues,
};

/// The server's configuration, from its command line, environment and policy file. It is fixed
/// before any process is confined, and every child process inherits it.
pub struct ServerConfig {
    /// The policy in force, with the databases of `--attach` added.
    pub policy: Policy,
    /// The path and the text of the file that the policy was read from.
    pub policy_file: PolicyFile,
    /// The main database's path as it was configured, made absolute and with its variables filled
    /// in. It is `None` if the sample database that is built into the binary is served.
    pub database: Option<PathBuf>,
    /// Whether no database was configured, and the default one that is served is the sample shop.
    pub is_sample: bool,
    /// The folder that the main database's path led to at the start, if that folder existed.
    pub database_folder: Option<PathBuf>,
    /// The file of each attached database, by the name that `policy.databases` gives it.
    pub attached: BTreeMap<String, AttachedDatabaseFile>,
    /// The path of the audit log, if calls are logged.
    pub audit_log: Option<PathBuf>,
    /// The folder in which `export_query` writes its files, if that tool is offered. The path is
    /// absolute, and has its symlinks resolved if the folder existed at the start.
    pub export_folder: Option<PathBuf>,
    /// The name of the person or agent who makes the calls, if `--caller` gave one.
    pub caller: Option<String>,
    /// Whether `--compat` was given, so that pages of rows use the JSON keys of `shop-mcp`.
    pub compat: bool,
    /// The values of the policy's variables, from `--set` and the defaults.
    pub variables: VariableValues,
    /// The configuration of the older policy that `policy diff` compares this one with. None of the
    /// paths in the older policy is opened.
    pub old_policy_config: Option<Box<ServerConfig>>,
}

/// Where the file of an attached database is.
pub struct AttachedDatabaseFile {
    /// The attached database's path as it was configured, made absolute and with its variables
    /// filled in.
    pub path: PathBuf,
    /// The folder that the attached database's path led to at the start, if that folder existed.
    pub folder: Option<PathBuf>,
}

impl ServerConfig {
    /// Builds the sandbox profile of a process with this role, in a server that answers tool calls.
    pub fn sandbox_profile_of(&self, role: ProcessRole) -> SandboxProfile {
        let mut profile = self.sandbox_profile_without_exports(role);
        if let (ProcessRole::Supervisor, Some(folder)) = (role, &self.export_folder) {
            allow_exports(&mut profile, folder);
        }
        profile
    }

    /// Builds the sandbox profile of a process with this role, with no right to create a file. The
    /// supervisor's profile lets it read under the folders of all the databases.
    pub fn sandbox_profile_without_exports(&self, role: ProcessRole) -> SandboxProfile {
        let mut profile = role.sandbox_profile(&self.policy, self.database_folder.as_deref());
        if role == ProcessRole::Supervisor {
            let mut folders: BTreeSet<PathBuf> =
                self.attached.values().filter_map(|file| file.folder.clone()).collect();
            if let Some(main_folder) = &self.database_folder {
                folders.remove(main_folder);
            }
            profile.other_readable_folders = folders.into_iter().collect();
        }
        profile
    }

    /// The path of each attached database, by the database's name, as text to show to a person.
    pub fn attached_paths(&self) -> BTreeMap<&str, String> {
        self.attached
            .iter()
            .map(|(name, file)| (name.as_str(), file.path.display().to_string()))
            .collect()
    }

    /// How messages name the main database: by its path, or as "the built-in sample".
    pub fn database_name(&self) -> String {
        match &self.database {
            Some(path) => path.display().to_string(),
            None => "the built-in sample".into(),
        }
    }
}
