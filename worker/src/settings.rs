//! The settings of a worker process: which databases it serves, and under which policy.

use std::{collections::BTreeMap, path::PathBuf};

use shop_sql_config::Policy;
use shop_sql_ipc::argument::Argument;
use shop_sql_rules::{Rules, Source};

/// The database that a worker process serves, its policy, and the settings of any attached
/// databases. The supervisor fixes them at the start, so nothing that the front sends can change
/// them.
#[derive(Clone, Debug)]
// RENAME: WorkerSettings
pub struct Settings {
    /// Where the database is: in a file, or in the built-in sample.
    pub source: Source,
    /// The policy that says what the agent may see and do in this database.
    pub policy: Policy,
    /// Whether pages of rows use the JSON keys of the earlier server `shop-mcp`, for compatibility.
    // RENAME: uses_compat_keys
    pub compat: bool,
    /// Whether the worker serves a person who is reviewing the policy, and not an agent. Hidden
    /// names may be listed only for such a reviewer.
    // RENAME: serves_reviewer
    pub reviewing: bool,
    /// The value of each of the policy's variables, by the variable's name.
    pub variables: BTreeMap<String, Argument>,
    /// Whether the worker tells the front which tables each call reads, for the audit log.
    // RENAME: reports_tables_read
    pub reports_reads: bool,
    /// The settings under the older policy, with which the command `policy diff` compares these.
    // RENAME: under_old_policy
    pub old: Option<Box<Settings>>,
    /// The settings of each attached database, as if that database were served alone.
    pub attached: Vec<Settings>,
}

impl Settings {
    /// Adds settings for the policy's attached databases, each given by its name and its path.
    // RENAME: with_attached_databases
    pub fn with_attached<'a>(self, files: impl Iterator<Item = (&'a str, PathBuf)>) -> Self {
        let attached = files
            .filter_map(|(name, path)| self.derive_for_attached(name, &Source::File(path)))
            .collect();
        Self { attached, ..self }
    }

    /// Derives the settings of the attached database `name` from those of the main database.
    /// Returns `None` if the policy attaches no database of that name.
    fn derive_for_attached(&self, name: &str, source: &Source) -> Option<Self> {
        let under_old_policy =
            self.old.as_ref().and_then(|old| old.derive_for_attached(name, source));
        Some(Self {
            source: source.clone(),
            policy: self.policy.of_attached(name)?,
            variables: self.variables.clone(),
            old: under_old_policy.map(Box::new),
            attached: Vec::new(),
            ..*self
        })
    }

    /// Combines the policy, its variables and the secret key of the SQL function `pseudonym()`
    /// into the rules under which the database is read.
    pub(crate) fn build_rules(&self, mut pseudonym_key: Option<&[u8]>) -> Rules {
        // The command `policy diff` opens no key file. It shows no value and only needs
        // `pseudonym()` to compile, so an empty key will do.
        if pseudonym_key.is_none() && self.reviewing && self.policy.secrets.key_file.is_some() {
            pseudonym_key = Some(&[]);
        }
        Rules::new(self.policy.clone(), &self.variables, pseudonym_key)
    }

    /// The settings of the database with this number: 0 is the main database, and the attached
    /// ones follow in the order of `Policy::database_names`.
    // RENAME: for_database_number
    pub fn of_database(&self, number: usize) -> &Self {
        if number == 0 { self } else { &self.attached[number - 1] }
    }
}
