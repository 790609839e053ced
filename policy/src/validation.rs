//! The mistakes in a policy's structure. The front checks its SQL and the tools that it declares, and
//! a worker checks that it fits the database.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_wire::{
    call::Problem,
    policy::{Policy, TableRules},
};

use crate::{roles::MAX_WORKERS, variables};

const MAX_PROBLEMS: usize = 20;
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
    found.distinct(&["tables"], &policy.tables);
    for (name, rules) in &policy.tables {
        found.table(name, rules);
    }
    found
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
                self.add(&[key, &[name]].concat(), "is given twice: names match in any letter case.");
            }
        }
    }

    fn table(&mut self, name: &str, rules: &TableRules) {
        if !rules.hide.is_empty() && rules.columns.is_some() {
            self.add(&["tables", name, "hide"], "give `hide` or `columns`, not both.");
        }
        if rules.columns.as_ref().is_some_and(Vec::is_empty) {
            self.add(&["tables", name, "columns"], "is empty. To hide the table, say `hidden = true`.");
        }
        self.distinct(&["tables", name, "mask"], &rules.mask);
        self.distinct(&["tables", name, "notes"], &rules.notes);
        for column in rules.mask.keys().filter(|column| rules.hides(column)) {
            self.add(
                &["tables", name, "mask", column],
                "masks a column that `hide` or `columns` leaves hidden.",
            );
        }
    }
}
