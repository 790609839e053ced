//! What SQLite may do for a statement that the worker did not write itself.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use rusqlite::hooks::{AuthAction, AuthContext};

use crate::reserved::{RESERVED_SCHEMA, is_rule_function};

/// Full-text and R-Tree tables run these when they are read.
const INTERNAL_PRAGMAS: &[&str] = &["data_version", "page_size"];
/// Reachable as `pragma_…()` tables. Their argument only says what to describe.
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
/// Reachable in the same way, and read-only when given no value. `optimize` is not: it writes.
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

/// Who wrote the statement that SQLite is compiling.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Agent,
    /// A mask or a row filter, which may read the real tables.
    Policy,
    Server,
}

/// Shared with the authorizer. Unless told otherwise, it takes every statement for the agent's.
#[derive(Clone, Default)]
pub struct Authorship(Arc<AtomicU8>);

impl Authorship {
    pub fn during<T>(&self, author: Author, work: impl FnOnce() -> T) -> T {
        let outer = self.0.load(Relaxed);
        self.0.store(author as u8, Relaxed);
        let result = work();
        self.0.store(outer, Relaxed);
        result
    }

    pub fn current(&self) -> Author {
        [Author::Agent, Author::Policy, Author::Server][usize::from(self.0.load(Relaxed))]
    }
}

pub struct Authorizer {
    denied_functions: Vec<String>,
    /// The real tables are on this connection.
    restricts_data: bool,
    readable: HashSet<String>,
}

impl Authorizer {
    pub fn new(
        restricts_data: bool,
        readable: HashSet<String>,
        mut denied_functions: Vec<String>,
    ) -> Self {
        denied_functions.push("load_extension".into());
        // It takes a schema's name as a value, so it could be aimed past the policy's views.
        denied_functions.extend(restricts_data.then(|| "rtreecheck".into()));
        Self { denied_functions, restricts_data, readable }
    }

    pub fn allows(&self, author: Author, context: &AuthContext) -> bool {
        match context.action {
            _ if author == Author::Server => true,
            // A second layer: the stand-ins leave the agent no name for any other table.
            AuthAction::Read { table_name, .. }
                if context.database_name == Some(RESERVED_SCHEMA) =>
            {
                author == Author::Policy || self.readable.contains(&table_name.to_ascii_lowercase())
            }
            AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => true,
            AuthAction::Function { function_name } if is_rule_function(function_name) => {
                author == Author::Policy
            }
            AuthAction::Function { function_name } => !self
                .denied_functions
                .iter()
                .any(|denied| denied.eq_ignore_ascii_case(function_name)),
            AuthAction::Pragma { pragma_name, pragma_value } => {
                let among = |names: &[&str]| {
                    names.iter().any(|name| name.eq_ignore_ascii_case(pragma_name))
                };
                let only_reads = |names| among(names) && pragma_value.is_none();
                only_reads(INTERNAL_PRAGMAS)
                    || !self.restricts_data
                        && (among(DESCRIBING_PRAGMAS) || only_reads(SETTING_PRAGMAS))
            }
            // An R-Tree prepares writes to its own tables when it is first read, and never runs them.
            // An agent's statement that wrote there would fail `Statement::readonly`.
            AuthAction::Insert { table_name }
            | AuthAction::Delete { table_name }
            | AuthAction::Update { table_name, .. } => {
                ["_node", "_rowid", "_parent"].iter().any(|suffix| table_name.ends_with(suffix))
            }
            _ => false,
        }
    }
}
