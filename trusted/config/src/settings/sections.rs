//! The sections of a policy file, other than the rules for a table.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use shop_sql_ipc::{memory_limit::MemoryLimit, tool::Tool};

use super::{table_rules::TableRules, tenant_column::TenantColumn};

/// The fewest bytes that the file of a secret key may hold.
pub const MIN_KEY_BYTES: usize = 32;

/// A policy's `[database]` section, which names and describes the main database.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Database")]
pub struct DatabaseSection {
    /// The main database's path. If the policy gives one, no flag or variable may name another.
    pub path: Option<PathBuf>,
    /// The description of the main database that the agent is given.
    pub description: Option<String>,
}

/// A policy's `[databases.NAME]` section, which serves another database beside the main one.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttachedDatabase {
    /// The path of the attached database's file.
    pub path: PathBuf,
    /// The description of the attached database that the agent is given.
    pub description: Option<String>,
    /// The rules for the attached database's tables, by the table's name.
    #[serde(default)]
    pub tables: BTreeMap<String, TableRules>,
}

/// A policy's `[limits]` section, which bounds the rows, bytes, time and memory of tool calls.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Limits")]
pub struct PolicyLimits {
    /// How many rows a page of results has when the call gives no limit.
    pub default_rows: usize,
    /// The most rows that a page of results may have.
    pub max_rows: usize,
    /// The most bytes that one reply to the agent may have.
    pub max_reply_bytes: usize,
    /// The most bytes of one value in a reply. A longer value is cut, and marked as cut.
    pub max_cell_bytes: usize,
    /// The most bytes of SQL that one call may send.
    pub max_sql_bytes: usize,
    /// How many milliseconds one call may take, including its wait for a worker.
    pub timeout_ms: u64,
    /// How many milliseconds a read may keep the database's writer waiting, in rollback mode.
    pub lock_ms: u64,
    /// How many MiB of memory each worker may use, including space for sorting.
    pub memory_mib: u64,
    /// How many worker processes there may be, and so how many calls run at once.
    pub workers: usize,
    /// The most bytes that all replies of one launch of the server may have together, if limited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_bytes: Option<u64>,
    /// The limit on memory that the server was started under, if that is below `memory_mib`. The
    /// supervisor finds it at the start, and no policy file can set it.
    #[serde(skip)]
    pub inherited_memory: Option<InheritedMemoryLimit>,
    /// The limit on a file's size that the server was started under, which bounds a sealed copy.
    /// The supervisor finds it at the start, and no policy file can set it.
    #[serde(skip)]
    pub inherited_file_bytes: u64,
}

/// A limit on memory that the server was started under, and that is below the policy's own.
#[derive(Clone, Copy, Debug)]
pub struct InheritedMemoryLimit {
    /// The inherited limit on memory, in MiB.
    pub mib: u64,
    /// Whether the limit is on the address space (`RLIMIT_AS`), and not on data (`RLIMIT_DATA`).
    pub is_address_space: bool,
}

impl PolicyLimits {
    /// How many bytes of memory a worker really has: the policy's limit, or a lower inherited one.
    pub fn memory_bytes(&self) -> u64 {
        let mib = match self.inherited_memory {
            Some(inherited) => inherited.mib,
            None => self.memory_mib,
        };
        mib << 20
    }

    /// Returns which limit bounds a worker's memory: the policy's, or a lower inherited one.
    pub fn memory_limit_in_force(&self) -> MemoryLimit {
        match self.inherited_memory {
            None => MemoryLimit::Policy,
            Some(limit) if limit.is_address_space => MemoryLimit::InheritedAddressSpace,
            Some(_) => MemoryLimit::InheritedDataSegment,
        }
    }

    /// How many rows a page of results may have when a call asks for `requested` rows.
    pub fn page_rows(&self, requested: Option<i64>) -> usize {
        let rows = match requested {
            Some(rows) => rows.max(1) as usize,
            None => self.default_rows,
        };
        rows.min(self.max_rows)
    }
}

/// A policy's `[sandbox]` section, which says how strict the confinement must be.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Sandbox")]
pub struct SandboxSection {
    /// Whether the server may start on a kernel that has no Landlock.
    pub landlock: LandlockSetting,
}

/// Whether the server may start on a kernel that has no Landlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LandlockSetting {
    /// The server refuses to start without Landlock.
    Required,
    /// Without Landlock, the server says so and runs under seccomp alone.
    BestEffort,
}

/// A policy's `[access]` section, which says which tables, tools and functions the agent gets.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Access")]
pub struct AccessSection {
    /// Which tables the agent sees, if the file says. `Policy::table_access` adds the default.
    pub tables: Option<TableAccess>,
    /// The built-in tools that the agent may call.
    pub tools: Vec<Tool>,
    /// The SQL functions that the agent may not call.
    pub deny_functions: Vec<String>,
    /// How withheld data is kept from the agent: by a sealed copy, or by rules applied live.
    pub hiding: HidingMode,
}

/// Which of a database's tables the agent sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableAccess {
    /// The agent sees every table that is not hidden, including a table that is added later.
    All,
    /// The agent sees the tables under the policy's `[tables]`, and the tables that the policy's
    /// SQL reads as the agent.
    Named,
    /// The agent sees only the tables under the policy's `[tables]`.
    Listed,
}

/// How the data that a policy withholds is kept from the agent's SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HidingMode {
    /// The agent's SQL runs on the database file, and the worker applies the rules to each query.
    Live,
    /// The agent's SQL runs on a copy in memory, which holds only what the policy shows.
    Sealed,
}

/// A policy's `[sealed]` section, which bounds the age and the size of the sealed copy: the copy in
/// memory of the data that the agent may see.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Sealed")]
pub struct SealedCopySection {
    /// How many milliseconds a sealed copy may still be served after the database has changed.
    pub max_age_ms: u64,
    /// The most MiB that a sealed copy may take. A larger copy is refused.
    pub max_mib: u64,
    /// Whether a sealed copy is made even if the policy needs none, as some commands require. No
    /// policy file can set this field.
    #[serde(skip)]
    pub always_seal: bool,
}

/// A policy's `[secrets]` section, which names the key of the SQL function `pseudonym()`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Secrets")]
pub struct SecretsSection {
    /// The file that holds the secret key of the SQL function `pseudonym()`.
    pub key_file: Option<PathBuf>,
}

/// A policy's `[audit]` section, which names the audit log and its key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Audit")]
pub struct AuditSection {
    /// The path of the audit log, which records each tool call.
    pub path: Option<PathBuf>,
    /// The file with the secret key for the audit log's hash chain. Without one the hash is plain.
    pub key_file: Option<PathBuf>,
}

/// A policy's `[exports]` section, which lets the agent write a query's whole result to a file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Exports")]
pub struct ExportsSection {
    /// The folder for the files, from the policy or from `--export-dir`. Without one, there are no
    /// exports.
    pub path: Option<PathBuf>,
    /// The most MiB that all the exports of one launch may have together.
    pub max_mib: u64,
}

/// A test in a policy file: a query that `policy check` runs as the agent, with either the rows or
/// the error that it must give.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyTest {
    /// The name by which the report of `policy check` refers to the test.
    pub name: String,
    /// The query that the test runs as the agent.
    pub sql: String,
    /// The rows that the test's query must return, if it must succeed.
    pub rows: Option<Vec<Vec<serde_json::Value>>>,
    /// The error that the test's query must give, if it must fail.
    pub error: Option<String>,
}

/// A policy's `[review]` section, which lists the findings of `policy check` that are accepted.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewRules {
    /// For each accepted finding of `policy check`, written `id:subject`, why it is accepted.
    pub accept: BTreeMap<String, String>,
}

/// A policy's `[definitions.NAME]` section, which tells the agent what a business term means.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Definition")]
pub struct BusinessTermDefinition {
    /// What the business term means, in words.
    pub description: String,
    /// SQL that computes what the business term stands for, if the policy gives any.
    pub sql: Option<String>,
}

/// A view that the policy adds for the agent. Unlike a view that is stored in the database, it may
/// read data that is withheld.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyView {
    /// The description of the view that the schema tools give to the agent.
    pub description: Option<String>,
    /// The query that defines the view.
    pub sql: String,
    /// The view's column that says which tenant a row belongs to, as under `[tables]`.
    pub tenant: Option<TenantColumn>,
    /// Whether every tenant may see the same rows of the view.
    #[serde(default)]
    pub shared: bool,
}

/// A policy's `[queries.NAME]` section: a fixed query that the agent can call as a tool.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedQuery {
    /// The description that the agent gets for the query's tool.
    pub description: String,
    /// The SQL that runs when the agent calls the query's tool.
    pub sql: String,
    /// The query's parameters, by name. They become the arguments of its tool.
    #[serde(default)]
    pub params: BTreeMap<String, ParameterDeclaration>,
}

/// The declaration, in a policy file, of a named query's parameter or of a policy's variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Parameter")]
pub struct ParameterDeclaration {
    /// The type that the parameter's value must have.
    #[serde(rename = "type")]
    pub kind: ParameterKind,
    /// What the parameter means, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The value that the parameter has when none is given. Without a default, one is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<serde_json::Value>,
}

/// The type of a named query's parameter or of a policy's variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterKind {
    /// The parameter takes text.
    String,
    /// The parameter takes a whole number.
    Integer,
    /// The parameter takes any finite number, whole or not.
    Number,
    /// The parameter takes true or false.
    Boolean,
}
