//! What a worker is for.

use std::{collections::BTreeMap, path::PathBuf};

use shop_sql_config::Policy;
use shop_sql_ipc::argument::Argument;
use shop_sql_rules::{Rules, Source};

/// Fixed at the start by the supervisor, so nothing that the front sends can change it.
#[derive(Clone, Debug)]
pub struct Settings {
    pub source: Source,
    pub policy: Policy,
    /// Pages use the keys of `shop-mcp`.
    pub compat: bool,
    /// A person ran one of the reviewer's commands, so hidden names may be listed.
    pub reviewing: bool,
    /// A value for each of the policy's variables.
    pub variables: BTreeMap<String, Argument>,
    /// There is an audit log, which names the tables that each call reads.
    pub reports_reads: bool,
    /// What `policy diff` compares these with.
    pub old: Option<Box<Settings>>,
    /// The settings of each database after the first, as if it were served alone.
    pub attached: Vec<Settings>,
}

impl Settings {
    /// Adds the policy's other databases, each given by its name and its path.
    pub fn with_attached<'a>(self, files: impl Iterator<Item = (&'a str, PathBuf)>) -> Self {
        let attached =
            files.filter_map(|(name, path)| self.for_attached(name, &Source::File(path))).collect();
        Self { attached, ..self }
    }

    fn for_attached(&self, name: &str, source: &Source) -> Option<Self> {
        Some(Self {
            source: source.clone(),
            policy: self.policy.of_attached(name)?,
            variables: self.variables.clone(),
            old: self.old.as_ref().and_then(|old| old.for_attached(name, source)).map(Box::new),
            attached: Vec::new(),
            ..*self
        })
    }

    pub(crate) fn rules(&self, key: Option<&[u8]>) -> Rules {
        // `policy diff` opens no key. It shows no value, and only needs `pseudonym()` to compile.
        let key = key.or((self.reviewing && self.policy.secrets.key_file.is_some()).then_some(&[]));
        Rules::new(self.policy.clone(), &self.variables, key)
    }

    /// By its place in `Policy::database_names`.
    pub fn of_database(&self, number: usize) -> &Self {
        number.checked_sub(1).map_or(self, |at| &self.attached[at])
    }
}
