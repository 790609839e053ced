//! Everything that is decided before the sandbox closes, as the plain data that the children get.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use shop_sql_sandbox::profile::Profile;

use crate::{file::PolicyFile, roles::Role, settings::Policy, variables::Variables};

pub struct Config {
    pub policy: Policy,
    pub policy_file: PolicyFile,
    /// As configured, made absolute. None for the built-in sample.
    pub database: Option<PathBuf>,
    /// No database was configured, and the default one holds the sample.
    pub is_sample: bool,
    /// Where the database's path led at the start, if there was such a folder.
    pub database_folder: Option<PathBuf>,
    /// There is an entry for each of `policy.databases`.
    pub attached: BTreeMap<String, AttachedFile>,
    pub audit_log: Option<PathBuf>,
    /// Who is calling, if the launcher has said.
    pub caller: Option<String>,
    /// Pages use the keys of `shop-mcp`.
    pub compat: bool,
    pub variables: Variables,
    /// What `policy diff` compares this with. None of its paths is opened.
    pub old: Option<Box<Config>>,
}

pub struct AttachedFile {
    /// As configured, made absolute.
    pub path: PathBuf,
    /// Where that led at the start, if there was such a folder.
    pub folder: Option<PathBuf>,
}

impl Config {
    /// As `Role::profile`, with the folders of all the databases.
    pub fn profile_of(&self, role: Role) -> Profile {
        let mut profile = role.profile(&self.policy, self.database_folder.as_deref());
        if role == Role::Supervisor {
            let folders: BTreeSet<_> =
                self.attached.values().filter_map(|file| file.folder.clone()).collect();
            let is_other = |folder: &_| Some(folder) != self.database_folder.as_ref();
            profile.other_readable_folders = folders.into_iter().filter(is_other).collect();
        }
        profile
    }

    /// The attached databases' paths by name, as people are shown them.
    pub fn attached_paths(&self) -> BTreeMap<&str, String> {
        self.attached
            .iter()
            .map(|(name, file)| (name.as_str(), file.path.display().to_string()))
            .collect()
    }

    /// The database's path as messages give it.
    pub fn database_name(&self) -> String {
        self.database
            .as_ref()
            .map_or("the built-in sample".into(), |path| path.display().to_string())
    }
}
