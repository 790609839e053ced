//! The settings of a worker process: which databases it serves, and under which policy.

use std::{collections::BTreeMap, path::PathBuf};

use shop_sql_config::Policy;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_rules::{DatabaseSource, PolicyWithInputs};

/// The database that a worker process serves, its policy, and the settings of any attached
/// databases. The supervisor fixes them at the start, so nothing that the front sends can change
/// them.
#[derive(Clone, Debug)]
pub struct WorkerSettings {
    /// Where the database is: in a file, or in the built-in sample.
    pub source: DatabaseSource,
    /// The policy that says what the agent may see and do in this database.
    pub policy: Policy,
    /// Whether pages of rows use the JSON keys of the earlier server `shop-mcp`, for compatibility.
    pub uses_compat_keys: bool,
    /// Whether the worker serves a person who is reviewing the policy, and not an agent. Hidden
    /// names may be listed only for such a reviewer.
    pub serves_reviewer: bool,
    /// The value of each of the policy's variables, by the variable's name.
    pub variables: BTreeMap<String, ParameterValue>,
    /// Whether the worker tells the front which tables each call reads, for the audit log.
    pub reports_tables_read: bool,
    /// The settings under the older policy, with which the command `policy diff` compares these.
    pub under_old_policy: Option<Box<WorkerSettings>>,
    /// The settings of each attached database, as if that database were served alone.
    pub attached: Vec<WorkerSettings>,
}

impl WorkerSettings {
    /// Adds settings for the policy's attached databases, each given by its name and its path.
    pub fn with_attached_databases<'a>(
        self,
        files: impl Iterator<Item = (&'a str, PathBuf)>,
    ) -> Self {
        let attached = files
            .filter_map(|(name, path)| self.derive_for_attached(name, &DatabaseSource::File(path)))
            .collect();
        Self { attached, ..self }
    }

    /// Derives the settings of the attached database `name` from those of the main database.
    /// Returns `None` if the policy attaches no database of that name.
    fn derive_for_attached(&self, name: &str, source: &DatabaseSource) -> Option<Self> {
        let under_old_policy =
            self.under_old_policy.as_ref().and_then(|old| old.derive_for_attached(name, source));
        Some(Self {
            source: source.clone(),
            policy: self.policy.for_attached_database(name)?,
            variables: self.variables.clone(),
            under_old_policy: under_old_policy.map(Box::new),
            attached: Vec::new(),
            ..*self
        })
    }

    /// Combines the policy, its variables and the secret key of the SQL function `pseudonym()`
    /// into the rules under which the database is read.
    pub(crate) fn build_rules(&self, mut pseudonym_key: Option<&[u8]>) -> PolicyWithInputs {
        // The command `policy diff` opens no key file. It shows no value and only needs
        // `pseudonym()` to compile, so an empty key will do.
        if pseudonym_key.is_none() && self.serves_reviewer && self.policy.secrets.key_file.is_some()
        {
            pseudonym_key = Some(&[]);
        }
        PolicyWithInputs::new(self.policy.clone(), &self.variables, pseudonym_key)
    }

    /// The settings of the database with this number: 0 is the main database, and the attached
    /// ones follow in the order of `Policy::database_names`.
    pub fn for_database_number(&self, number: usize) -> &Self {
        if number == 0 { self } else { &self.attached[number - 1] }
    }
}
