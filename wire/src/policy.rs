//! The policy, as every process holds it. Defaults live in `policy/default.toml`, not here.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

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
}

impl Policy {
    /// Whether any table, column, value or row is withheld.
    pub fn restricts_data(&self) -> bool {
        self.access.tables == TableAccess::Listed
            || self.tables.values().any(|rules| rules.hidden || rules.reshapes())
    }

    /// Whether the policy names anything that the database might lack.
    pub fn needs_check(&self) -> bool {
        !(self.tables.is_empty() && self.queries.is_empty() && self.access.deny_functions.is_empty())
    }

    pub fn offers(&self, tool: Tool) -> bool {
        self.access.tools.contains(&tool)
    }

    /// By the table's name in lower case, for looking up many.
    pub fn rules_by_table(&self) -> BTreeMap<String, &TableRules> {
        self.tables.iter().map(|(name, rules)| (name.to_ascii_lowercase(), rules)).collect()
    }

    pub fn rules_for(&self, table: &str) -> Option<&TableRules> {
        lookup(&self.tables, table)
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub default_rows: usize,
    pub max_rows: usize,
    pub max_reply_bytes: usize,
    pub max_cell_bytes: usize,
    pub max_sql_bytes: usize,
    pub timeout_ms: u64,
    pub memory_mib: u64,
    pub workers: usize,
}

impl Limits {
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
    pub tables: TableAccess,
    pub tools: Vec<Tool>,
    pub deny_functions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableAccess {
    All,
    Listed,
}

/// Makes `Tool`, the list of them all and their names from one list, so that none can be left out.
macro_rules! tools {
    ($($tool:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        pub enum Tool {
            $(#[serde(rename = $name)] $tool,)*
        }

        impl Tool {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$tool),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

tools! {
    ListTables = "list_tables",
    DescribeTable = "describe_table",
    GetDatabaseSchema = "get_database_schema",
    QueryDatabase = "query_database",
    ExplainQuery = "explain_query",
    ProfileTable = "profile_table",
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    pub path: Option<PathBuf>,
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
}

impl TableRules {
    /// Whether the agent sees less of the table than there is.
    pub fn reshapes(&self) -> bool {
        !self.hide.is_empty() || self.columns.is_some() || !self.mask.is_empty() || self.rows.is_some()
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
