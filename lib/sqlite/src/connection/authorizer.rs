//! SQLite's authorizer: it decides what a statement may do, by who wrote the statement. SQLite asks
//! it about each table, column, function and pragma while it compiles a statement.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::reserved::{RESERVED_SCHEMA, is_rule_function};

/// The pragmas that full-text and R-Tree tables run by themselves when they are read.
const INTERNAL_PRAGMAS: &[&str] = &["data_version", "page_size"];
/// The pragmas whose argument only says what to describe or check. A query reaches them as
/// `pragma_…()` tables.
const DESCRIBING_PRAGMAS: &[&str] = &[
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
];
/// The pragmas that only read when they are given no value. A query reaches them as `pragma_…`
/// tables. `optimize` is left out because it writes.
const SETTING_PRAGMAS: &[&str] = &[
    "analysis_limit",
    "application_id",
    "auto_vacuum",
    "automatic_index",
    "busy_timeout",
    "cache_size",
    "cache_spill",
    "cell_size_check",
    "checkpoint_fullfsync",
    "collation_list",
    "compile_options",
    "count_changes",
    "database_list",
    "default_cache_size",
    "defer_foreign_keys",
    "empty_result_callbacks",
    "encoding",
    "foreign_keys",
    "freelist_count",
    "full_column_names",
    "fullfsync",
    "function_list",
    "hard_heap_limit",
    "ignore_check_constraints",
    "journal_mode",
    "journal_size_limit",
    "legacy_alter_table",
    "locking_mode",
    "max_page_count",
    "module_list",
    "page_count",
    "pragma_list",
    "query_only",
    "read_uncommitted",
    "recursive_triggers",
    "reverse_unordered_selects",
    "schema_version",
    "secure_delete",
    "short_column_names",
    "soft_heap_limit",
    "synchronous",
    "temp_store",
    "threads",
    "trusted_schema",
    "user_version",
    "writable_schema",
];

/// The endings of the names of the tables in which an R-Tree keeps its data.
const RTREE_TABLE_SUFFIXES: [&str; 3] = ["_node", "_rowid", "_parent"];

/// Who wrote the statement that SQLite is compiling, which decides what the statement may do.
#[derive(Clone, Copy, PartialEq)]
pub enum SqlAuthor {
    /// The agent wrote the statement, or a tool built it for the agent. Such a statement has the
    /// fewest rights.
    Agent,
    /// The statement is a policy's mask or row filter, which may read the real tables.
    Policy,
    /// The server's own code wrote the statement. The authorizer allows it everything.
    Server,
}

/// A cell, shared with SQLite's authorizer, that says who wrote the statement which is being
/// compiled. Unless it is told otherwise, it says that the agent did.
#[derive(Clone, Default)]
pub struct CurrentAuthor(Arc<AtomicU8>);

impl CurrentAuthor {
    /// Runs `work`, and treats each statement that SQLite compiles meanwhile as written by
    /// `author`.
    pub fn run_as<T>(&self, author: SqlAuthor, work: impl FnOnce() -> T) -> T {
        let outer = self.0.load(Relaxed);
        self.0.store(author as u8, Relaxed);
        let result = work();
        self.0.store(outer, Relaxed);
        result
    }

    /// The author of the statement that SQLite is compiling at this moment.
    pub fn current(&self) -> SqlAuthor {
        [SqlAuthor::Agent, SqlAuthor::Policy, SqlAuthor::Server][usize::from(self.0.load(Relaxed))]
    }
}

/// The rules by which SQLite's authorizer allows or refuses each action of a statement.
pub struct StatementAuthorizer {
    /// The SQL functions that only the server's own statements may call.
    denied_functions: Vec<String>,
    /// Whether the real tables are attached to this connection under the reserved name, so that it
    /// can reach data which the policy withholds.
    has_withheld_data: bool,
    /// The real tables that the agent's statements may read directly, by their names in lower case.
    readable_tables: HashSet<String>,
}

impl StatementAuthorizer {
    /// Makes the authorizer's rules. Besides `denied_functions`, they always deny the functions
    /// that could load code or get past the policy.
    pub fn new(
        has_withheld_data: bool,
        readable_tables: HashSet<String>,
        mut denied_functions: Vec<String>,
    ) -> Self {
        denied_functions.push("load_extension".into());
        if has_withheld_data {
            // `rtreecheck` takes a schema's name as a value, so it could be aimed past the policy's
            // views.
            denied_functions.push("rtreecheck".into());
        }
        Self { denied_functions, has_withheld_data, readable_tables }
    }

    /// Answers SQLite's question about one action of a statement that `author` wrote.
    pub fn authorize(&self, author: SqlAuthor, context: &AuthContext) -> Authorization {
        if !self.allows(author, context) {
            return Authorization::Deny;
        }
        // The temporary views are the policy's, and their SQL can hold secrets of the policy file.
        // `Ignore` makes SQLite read the column as NULL.
        let reads_temporary_definitions = matches!(
            context.action,
            AuthAction::Read { table_name: "sqlite_temp_master", column_name: "sql" }
        );
        if reads_temporary_definitions && author != SqlAuthor::Server {
            return Authorization::Ignore;
        }
        Authorization::Allow
    }

    /// Whether a statement that `author` wrote may take the action which SQLite asks about.
    fn allows(&self, author: SqlAuthor, context: &AuthContext) -> bool {
        if author == SqlAuthor::Server {
            return true;
        }
        match context.action {
            // This check of the real tables is a second layer. The objects that take their names
            // already leave the agent no name for any table that it may not read.
            AuthAction::Read { table_name, .. }
                if context.database_name == Some(RESERVED_SCHEMA) =>
            {
                author == SqlAuthor::Policy
                    || self.readable_tables.contains(&table_name.to_ascii_lowercase())
            }
            AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
            AuthAction::Function { function_name } => self.allows_function(author, function_name),
            AuthAction::Pragma { pragma_name, pragma_value } => {
                self.allows_pragma(pragma_name, pragma_value)
            }
            // An R-Tree prepares writes to its own tables when it is first read, and never runs
            // them. An agent's statement that wrote there would fail `Statement::readonly`.
            AuthAction::Insert { table_name }
            | AuthAction::Delete { table_name }
            | AuthAction::Update { table_name, .. } => {
                RTREE_TABLE_SUFFIXES.iter().any(|suffix| table_name.ends_with(suffix))
            }
            _ => false,
        }
    }

    /// Whether a statement of the agent or of the policy may call the SQL function `name`.
    fn allows_function(&self, author: SqlAuthor, name: &str) -> bool {
        if is_rule_function(name) {
            return author == SqlAuthor::Policy;
        }
        !self.denied_functions.iter().any(|denied| denied.eq_ignore_ascii_case(name))
    }

    /// Whether a statement of the agent or of the policy may run the pragma `name` with `value`.
    fn allows_pragma(&self, name: &str, value: Option<&str>) -> bool {
        let is_among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        if is_among(INTERNAL_PRAGMAS) && value.is_none() {
            return true;
        }
        // Any other pragma could describe what the policy withholds.
        if self.has_withheld_data {
            return false;
        }
        is_among(DESCRIBING_PRAGMAS) || is_among(SETTING_PRAGMAS) && value.is_none()
    }
}
