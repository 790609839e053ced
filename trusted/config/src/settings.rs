//! The keys of a policy, as types. Their defaults are in `policy/default.toml`.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use shop_sql_ipc::{memory_limit::MemoryLimit, tool::Tool};

use crate::follows::{Follows, Resolved};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub version: u32,
    pub database: Database,
    pub limits: Limits,
    pub sandbox: Sandbox,
    pub access: Access,
    pub audit: Audit,
    pub tables: BTreeMap<String, TableRules>,
    pub queries: BTreeMap<String, NamedQuery>,
    pub sealed: Sealed,
    pub secrets: Secrets,
    pub variables: BTreeMap<String, Parameter>,
    pub views: BTreeMap<String, PolicyView>,
    pub definitions: BTreeMap<String, Definition>,
    #[serde(default)]
    pub tests: Vec<PolicyTest>,
    pub review: ReviewRules,
    /// Those besides `main`, with the ones that `--attach` adds.
    #[serde(default)]
    pub databases: BTreeMap<String, AttachedDatabase>,
    /// Set in the part of a policy that `of_attached` gives. No file can set it.
    #[serde(skip)]
    pub attached_as: Option<String>,
    /// `of_attached` sets this too, if any database's table has a rule that withholds something.
    #[serde(skip)]
    pub withholds_elsewhere: bool,
}

impl Policy {
    /// Whether any table, column, value or row is withheld.
    pub fn restricts_data(&self) -> bool {
        self.table_access() != TableAccess::All || self.has_rule_that_withholds()
    }

    fn has_rule_that_withholds(&self) -> bool {
        let of_attached = self.databases.values().flat_map(|database| database.tables.values());
        self.withholds_elsewhere
            || self.tables.values().chain(of_attached).any(|rules| rules.hidden || rules.reshapes())
    }

    /// `access.tables` as it is in force. A later table could hold a copy of what a rule withholds, so such a rule
    /// changes the default.
    pub fn table_access(&self) -> TableAccess {
        let default =
            || if self.has_rule_that_withholds() { TableAccess::Named } else { TableAccess::All };
        self.access.tables.unwrap_or_else(default)
    }

    /// `main` and then the others. A database's number is its place here.
    pub fn database_names(&self) -> impl Iterator<Item = &str> {
        [MAIN].into_iter().chain(self.databases.keys().map(String::as_str))
    }

    /// What holds for an attached database, as if it were served alone. If one is sealed, all are.
    pub fn of_attached(&self, name: &str) -> Option<Self> {
        let database = lookup(&self.databases, name)?;
        Some(Self {
            version: self.version,
            database: Database {
                path: Some(database.path.clone()),
                description: database.description.clone(),
            },
            limits: self.limits,
            sandbox: self.sandbox.clone(),
            access: self.access.clone(),
            audit: self.audit.clone(),
            tables: database.tables.clone(),
            queries: self.queries.clone(),
            sealed: Sealed { always: self.seals(), ..self.sealed },
            secrets: self.secrets.clone(),
            variables: self.variables.clone(),
            views: BTreeMap::new(),
            definitions: BTreeMap::new(),
            tests: Vec::new(),
            review: ReviewRules::default(),
            databases: BTreeMap::new(),
            attached_as: Some(name.into()),
            withholds_elsewhere: self.has_rule_that_withholds(),
        })
    }

    /// The same limits on a database of which nothing is withheld, for a reviewer.
    pub fn without_rules(&self) -> Self {
        let (tables, queries, views, databases) = Default::default();
        let access = Access {
            tables: Some(TableAccess::All),
            deny_functions: Vec::new(),
            ..self.access.clone()
        };
        Self {
            tables,
            queries,
            views,
            databases,
            access,
            withholds_elsewhere: false,
            ..self.clone()
        }
    }

    /// Where the file states one of this policy's keys.
    pub fn key_in_file(&self, key: Vec<String>) -> Vec<String> {
        match &self.attached_as {
            Some(name) if key.first().is_some_and(|first| first == "tables") => {
                ["databases".into(), name.clone()].into_iter().chain(key).collect()
            }
            _ => key,
        }
    }

    /// Whether the agent sees anything other than the file as it is.
    pub fn has_rules(&self) -> bool {
        self.restricts_data() || !self.views.is_empty()
    }

    /// Whether the agent's SQL runs on a sealed copy. A policy that withholds nothing needs none.
    pub fn seals(&self) -> bool {
        self.sealed.always || self.access.hiding == Hiding::Sealed && self.restricts_data()
    }

    /// Whether the policy names anything that the database might lack.
    pub fn needs_check(&self) -> bool {
        let names_objects = self.table_access() == TableAccess::Named
            || !self.tables.is_empty()
            || !self.views.is_empty()
            || self.databases.values().any(|database| !database.tables.is_empty());
        names_objects || !self.queries.is_empty() || !self.access.deny_functions.is_empty()
    }

    pub fn offers(&self, tool: Tool) -> bool {
        self.access.tools.contains(&tool) && !self.queries.contains_key(tool.name())
    }

    /// By the table's name in lower case, for looking up many.
    pub fn rules_by_table(&self) -> BTreeMap<String, &TableRules> {
        self.tables.iter().map(|(name, rules)| (name.to_ascii_lowercase(), rules)).collect()
    }

    pub fn rules_for(&self, table: &str) -> Option<&TableRules> {
        lookup(&self.tables, table)
    }

    pub fn description_of(&self, table: &str) -> Option<&String> {
        let of_view = lookup(&self.views, table).and_then(|view| view.description.as_ref());
        of_view.or_else(|| self.rules_for(table)?.description.as_ref())
    }
}

/// Finds a name as SQL does: in any ASCII letter case.
pub fn lookup<'a, T>(entries: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    entries.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    pub path: Option<PathBuf>,
    pub description: Option<String>,
}

/// The first database's name.
pub const MAIN: &str = "main";
pub const MAX_ATTACHED: usize = 64;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttachedDatabase {
    pub path: PathBuf,
    pub description: Option<String>,
    #[serde(default)]
    pub tables: BTreeMap<String, TableRules>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub default_rows: usize,
    pub max_rows: usize,
    pub max_reply_bytes: usize,
    pub max_cell_bytes: usize,
    pub max_sql_bytes: usize,
    pub timeout_ms: u64,
    pub lock_ms: u64,
    pub memory_mib: u64,
    pub workers: usize,
    /// This limits the text of all replies of one launch together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_bytes: Option<u64>,
    /// The supervisor finds this at the start. No file can set it.
    #[serde(skip)]
    pub inherited_memory: Option<InheritedLimit>,
    /// The supervisor also finds the largest file that the server may write, which bounds a sealed copy.
    #[serde(skip)]
    pub inherited_file_bytes: u64,
}

/// A limit on memory that the server was started under, and that is below `memory_mib`.
#[derive(Clone, Copy, Debug)]
pub struct InheritedLimit {
    pub mib: u64,
    pub is_address_space: bool,
}

impl Limits {
    /// What a worker really has.
    pub fn memory_bytes(&self) -> u64 {
        self.inherited_memory.map_or(self.memory_mib, |limit| limit.mib) << 20
    }

    /// Returns which limit bounds a worker's memory: the policy's, or a lower inherited one.
    pub fn memory_limit_in_force(&self) -> MemoryLimit {
        match self.inherited_memory {
            None => MemoryLimit::Policy,
            Some(limit) if limit.is_address_space => MemoryLimit::InheritedAddressSpace,
            Some(_) => MemoryLimit::InheritedDataSegment,
        }
    }

    /// The page size in force when a call asks for `requested`.
    pub fn page_rows(&self, requested: Option<i64>) -> usize {
        requested.map_or(self.default_rows, |rows| rows.max(1) as usize).min(self.max_rows)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sandbox {
    pub landlock: LandlockNeed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LandlockNeed {
    Required,
    BestEffort,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// As the file states it. `Policy::table_access` is what holds.
    pub tables: Option<TableAccess>,
    pub tools: Vec<Tool>,
    pub deny_functions: Vec<String>,
    pub hiding: Hiding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hiding {
    /// The agent's SQL runs on the file, behind the rules.
    Live,
    /// It runs on a copy that holds only what is visible.
    Sealed,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sealed {
    /// How long a copy may be served after the database has changed.
    pub max_age_ms: u64,
    pub max_mib: u64,
    /// Set by the commands that need a copy whatever the policy says. No file can set it.
    #[serde(skip)]
    pub always: bool,
}

pub const MIN_KEY_BYTES: usize = 32;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Secrets {
    pub key_file: Option<PathBuf>,
}

/// A query that `policy check` runs as the agent. It has `rows` or `error`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyTest {
    pub name: String,
    pub sql: String,
    pub rows: Option<Vec<Vec<serde_json::Value>>>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewRules {
    /// The reason for each accepted finding, by `id:subject`.
    pub accept: BTreeMap<String, String>,
}

/// What a word means in this business.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub description: String,
    pub sql: Option<String>,
}

/// A view that the policy adds. Unlike a stored one, it may read what is withheld.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyView {
    pub description: Option<String>,
    pub sql: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableAccess {
    All,
    /// Those under `[tables]`, and those that the policy's SQL reads as the agent.
    Named,
    /// Only those under `[tables]`.
    Listed,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    pub path: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableRules {
    pub description: Option<String>,
    pub hidden: bool,
    pub hide: Vec<String>,
    pub columns: Option<Vec<String>>,
    pub mask: BTreeMap<String, String>,
    pub notes: BTreeMap<String, String>,
    pub rows: Option<String>,
    pub follows: Follows,
    /// Set once `follows` has been written into `rows`. No file can set it.
    #[serde(skip)]
    pub resolved: Option<Resolved>,
}

impl TableRules {
    pub fn filters(&self) -> bool {
        self.rows.is_some() || !self.follows.0.is_empty()
    }

    /// As the file has it.
    pub fn stated_rows(&self) -> Option<&String> {
        self.resolved.as_ref().map_or(self.rows.as_ref(), |resolved| resolved.stated_rows.as_ref())
    }

    /// The whole filter, with those of the tables that it follows.
    pub fn spelt_out_rows(&self) -> Option<&String> {
        self.resolved.as_ref().map(|resolved| &resolved.spelt_out).or(self.rows.as_ref())
    }
    /// Whether the agent sees less of the table than there is.
    pub fn reshapes(&self) -> bool {
        !self.hide.is_empty() || self.columns.is_some() || !self.mask.is_empty() || self.filters()
    }

    pub fn hides(&self, column: &str) -> bool {
        let among = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case(column));
        among(&self.hide) || self.columns.as_deref().is_some_and(|listed| !among(listed))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedQuery {
    pub description: String,
    pub sql: String,
    #[serde(default)]
    pub params: BTreeMap<String, Parameter>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    #[serde(rename = "type")]
    pub kind: ParameterKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterKind {
    String,
    Integer,
    Number,
    Boolean,
}
