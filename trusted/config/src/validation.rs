//! The mistakes in a policy's structure. The front checks its SQL and the tools that it declares, and
//! a worker checks that it fits the database.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_ipc::problem::Problem;

use crate::{
    roles::MAX_WORKERS,
    settings::{Hiding, MAIN, MAX_ATTACHED, Policy, TableRules},
    variables,
};

const MAX_PROBLEMS: usize = 20;
const MAX_NAME_BYTES: usize = 64;
const MAX_COPY_MIB: u64 = 1 << 20;

/// The first few that were found.
pub struct Problems(Vec<Problem>);

pub fn problems(policy: &Policy) -> Problems {
    let mut found = Problems(Vec::new());
    let limits = &policy.limits;
    for (key, value, least, most) in [
        ("default_rows", limits.default_rows, 1, 1_000_000),
        ("max_rows", limits.max_rows, 1, 1_000_000),
        ("max_reply_bytes", limits.max_reply_bytes, 256, 16 << 20),
        ("max_cell_bytes", limits.max_cell_bytes, 1, 16 << 20),
        ("max_sql_bytes", limits.max_sql_bytes, 1, 4 << 20),
        ("timeout_ms", limits.timeout_ms as usize, 1, 86_400_000),
        ("memory_mib", limits.memory_mib as usize, 16, 1 << 20),
        ("workers", limits.workers, 1, MAX_WORKERS),
    ] {
        if !(least..=most).contains(&value) {
            found.add(&["limits", key], format!("must be from {least} to {most}."));
        }
    }
    if limits.lock_ms != 0 && !(100..=86_400_000).contains(&limits.lock_ms) {
        found.add(&["limits", "lock_ms"], "must be 0, or from 100 to 86400000.");
    }
    if limits.session_bytes == Some(0) {
        found.add(&["limits", "session_bytes"], "must be at least 1. For no limit, leave it out.");
    }
    if !(1..=MAX_COPY_MIB).contains(&policy.sealed.max_mib) {
        found.add(&["sealed", "max_mib"], format!("must be from 1 to {MAX_COPY_MIB}."));
    }
    for (key, path) in [
        (["database", "path"], &policy.database.path),
        (["audit", "path"], &policy.audit.path),
        (["audit", "key_file"], &policy.audit.key_file),
        (["secrets", "key_file"], &policy.secrets.key_file),
    ] {
        if path.as_ref().is_some_and(|path| path.as_os_str().is_empty()) {
            found.add(&key, "is empty.");
        }
    }
    for (name, variable) in &policy.variables {
        if variable.default.is_some() && variables::default_of(variable).is_none() {
            found.add(&["variables", name, "default"], "is not of the variable's type.");
        }
    }
    found.distinct(&["views"], &policy.views);
    found.tables(&["tables"], &policy.tables);
    found.databases(policy);
    found
}

/// Why an attached database cannot have this name.
pub fn mistake_in_database_name(name: &str) -> Option<&'static str> {
    let lower = name.to_ascii_lowercase();
    if [MAIN, "temp", "unrestricted"].contains(&lower.as_str()) || lower.contains("shop_sql") {
        Some("is reserved")
    } else if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        Some("must have 1 to 64 bytes, and no control character")
    } else {
        None
    }
}

impl std::ops::Deref for Problems {
    type Target = [Problem];

    fn deref(&self) -> &[Problem] {
        &self.0
    }
}

impl Problems {
    pub fn add(&mut self, key: &[&str], message: impl Into<String>) {
        if self.0.len() < MAX_PROBLEMS {
            self.0.push(Problem::new(key, message));
        }
    }

    /// TOML tells `t` from `T`, and SQL does not.
    fn distinct<T>(&mut self, key: &[&str], entries: &BTreeMap<String, T>) {
        let mut seen = BTreeSet::new();
        for name in entries.keys() {
            if !seen.insert(name.to_ascii_lowercase()) {
                self.add(
                    &[key, &[name]].concat(),
                    "is given twice: names match in any letter case.",
                );
            }
        }
    }

    fn databases(&mut self, policy: &Policy) {
        if policy.databases.len() > MAX_ATTACHED {
            self.add(
                &["databases"],
                format!("may hold at most {MAX_ATTACHED}. Serve the rest from another server."),
            );
        }
        if !policy.databases.is_empty()
            && policy.restricts_data()
            && policy.access.hiding == Hiding::Live
        {
            let message = "a policy that withholds anything serves several databases only when sealed. Set \
                           access.hiding = \"sealed\", which is the default.";
            self.add(&["databases"], message);
        }
        self.distinct(&["databases"], &policy.databases);
        for (name, database) in &policy.databases {
            if let Some(mistake) = mistake_in_database_name(name) {
                self.add(&["databases", name], format!("the name {mistake}. Choose another."));
            }
            if database.path.as_os_str().is_empty() {
                self.add(&["databases", name, "path"], "is empty.");
            }
            self.tables(&["databases", name, "tables"], &database.tables);
        }
    }

    fn tables(&mut self, section: &[&str], tables: &BTreeMap<String, TableRules>) {
        self.distinct(section, tables);
        for (name, rules) in tables {
            self.table(&[section, &[name]].concat(), rules);
        }
    }

    fn table(&mut self, table: &[&str], rules: &TableRules) {
        let key = |inner| [table, &[inner]].concat();
        if !rules.hide.is_empty() && rules.columns.is_some() {
            self.add(&key("hide"), "give `hide` or `columns`, not both.");
        }
        if rules.columns.as_ref().is_some_and(Vec::is_empty) {
            self.add(&key("columns"), "is empty. To hide the table, say `hidden = true`.");
        }
        self.distinct(&key("mask"), &rules.mask);
        self.distinct(&key("notes"), &rules.notes);
        for column in rules.mask.keys().filter(|column| rules.hides(column)) {
            self.add(
                &[table, &["mask", column]].concat(),
                "masks a column that `hide` or `columns` leaves hidden.",
            );
        }
    }
}
