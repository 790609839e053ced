//! Finds the mistakes in a policy's structure, such as a limit that is out of range.
//!
//! The front checks the policy's SQL and the tools that it declares. A worker or a sealer checks
//! that the policy fits the database.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, RangeInclusive},
};

use shop_sql_ipc::{problem::PolicyProblem, tool::Tool};

use crate::{
    path_variables::{PathTemplate, database_paths},
    roles::MAX_WORKERS,
    settings::{
        HidingMode, MAIN_DATABASE_NAME, MAX_ATTACHED_DATABASES, ParameterKind, Policy,
        PolicyLimits, TableAccess, TableRules,
    },
    variables,
};

/// The most mistakes in one policy that are reported.
const MAX_REPORTED_PROBLEMS: usize = 20;
/// The longest name that an attached database may have.
const MAX_DATABASE_NAME_BYTES: usize = 64;
/// The largest value that a policy may give to `sealed.max_mib`.
const MAX_SEALED_COPY_MIB: u64 = 1 << 20;
/// The largest value that a policy may give to `exports.max_mib`.
const MAX_EXPORTS_MIB: u64 = 1 << 30;
/// The longest time that a policy may give as a limit: one day.
const MAX_TIME_LIMIT_MS: u64 = 86_400_000;
/// The smallest value other than 0 that a policy may give to `limits.lock_ms`.
const MIN_LOCK_MS: u64 = 100;

/// The mistakes that were found in a policy. The list keeps only the first few.
pub struct PolicyProblems(Vec<PolicyProblem>);

impl Deref for PolicyProblems {
    type Target = [PolicyProblem];

    fn deref(&self) -> &[PolicyProblem] {
        &self.0
    }
}

impl PolicyProblems {
    /// Records a mistake at a key of the policy, unless the list of mistakes is full.
    pub fn add(&mut self, key: &[&str], message: impl Into<String>) {
        if self.0.len() < MAX_REPORTED_PROBLEMS {
            self.0.push(PolicyProblem::new(key, message));
        }
    }
}

/// Finds the mistakes in a policy's structure. The policy's SQL is not examined.
pub fn find_structure_problems(policy: &Policy) -> PolicyProblems {
    let mut found = PolicyProblems(Vec::new());
    check_limit_ranges(&mut found, &policy.limits);
    check_in_range(
        &mut found,
        &["sealed", "max_mib"],
        policy.sealed.max_mib,
        1..=MAX_SEALED_COPY_MIB,
    );
    check_exports(&mut found, policy);
    check_paths_are_not_empty(&mut found, policy);
    check_variable_defaults(&mut found, policy);
    check_path_templates(&mut found, policy);
    check_names_are_distinct(&mut found, &["views"], &policy.views);
    check_tables_section(&mut found, &["tables"], &policy.tables);
    check_attached_databases(&mut found, policy);
    check_tenant_keys(&mut found, policy);
    found
}

/// Says why an attached database cannot have this name, or returns `None` if the name is allowed.
pub fn mistake_in_database_name(name: &str) -> Option<&'static str> {
    let lower = name.to_ascii_lowercase();
    if [MAIN_DATABASE_NAME, "temp", "unrestricted"].contains(&lower.as_str())
        || lower.contains("shop_sql")
    {
        return Some("is reserved");
    }
    if name.is_empty() || name.len() > MAX_DATABASE_NAME_BYTES || name.contains(char::is_control) {
        return Some("must have 1 to 64 bytes, and no control character");
    }
    None
}

/// Records a mistake for each key of the policy's `[limits]` whose value is out of range.
fn check_limit_ranges(found: &mut PolicyProblems, limits: &PolicyLimits) {
    let mut check_limit = |key, value, range| check_in_range(found, &["limits", key], value, range);
    check_limit("default_rows", limits.default_rows as u64, 1..=1_000_000);
    check_limit("max_rows", limits.max_rows as u64, 1..=1_000_000);
    check_limit("max_reply_bytes", limits.max_reply_bytes as u64, 256..=16 << 20);
    check_limit("max_cell_bytes", limits.max_cell_bytes as u64, 1..=16 << 20);
    check_limit("max_sql_bytes", limits.max_sql_bytes as u64, 1..=4 << 20);
    check_limit("timeout_ms", limits.timeout_ms, 1..=MAX_TIME_LIMIT_MS);
    check_limit("memory_mib", limits.memory_mib, 16..=1 << 20);
    check_limit("workers", limits.workers as u64, 1..=MAX_WORKERS as u64);
    if limits.lock_ms != 0 && !(MIN_LOCK_MS..=MAX_TIME_LIMIT_MS).contains(&limits.lock_ms) {
        let message = format!("must be 0, or from {MIN_LOCK_MS} to {MAX_TIME_LIMIT_MS}.");
        found.add(&["limits", "lock_ms"], message);
    }
    if limits.session_bytes == Some(0) {
        found.add(&["limits", "session_bytes"], "must be at least 1. For no limit, leave it out.");
    }
}

/// Records a mistake at a key of the policy if the key's value is outside the allowed range.
fn check_in_range(
    found: &mut PolicyProblems,
    key: &[&str],
    value: u64,
    allowed: RangeInclusive<u64>,
) {
    if !allowed.contains(&value) {
        found.add(key, format!("must be from {} to {}.", allowed.start(), allowed.end()));
    }
}

/// Records a mistake if `exports.max_mib` is out of range, or if `access.tools` lists
/// `export_query` to no effect.
fn check_exports(found: &mut PolicyProblems, policy: &Policy) {
    check_in_range(found, &["exports", "max_mib"], policy.exports.max_mib, 1..=MAX_EXPORTS_MIB);
    let can_export = policy.exports.path.is_some() && policy.offers_tool(Tool::QueryDatabase);
    if policy.access.tools.contains(&Tool::ExportQuery) && !can_export {
        let message = "lists export_query, which needs both exports.path and query_database.";
        found.add(&["access", "tools"], message);
    }
}

/// Records a mistake for each path of a file or a folder that the policy gives as empty.
fn check_paths_are_not_empty(found: &mut PolicyProblems, policy: &Policy) {
    for (key, path) in [
        (["database", "path"], &policy.database.path),
        (["audit", "path"], &policy.audit.path),
        (["exports", "path"], &policy.exports.path),
        (["audit", "key_file"], &policy.audit.key_file),
        (["secrets", "key_file"], &policy.secrets.key_file),
    ] {
        if path.as_ref().is_some_and(|path| path.as_os_str().is_empty()) {
            found.add(&key, "is empty.");
        }
    }
}

/// Records a mistake for each variable of the policy whose default is not of the declared type.
fn check_variable_defaults(found: &mut PolicyProblems, policy: &Policy) {
    for (name, variable) in &policy.variables {
        if variable.default.is_some() && variables::default_value_of(variable).is_none() {
            found.add(&["variables", name, "default"], "is not of the variable's type.");
        }
    }
}

/// Records a mistake for each database's path that holds variables wrongly, and for each default
/// that may not stand in such a path.
fn check_path_templates(found: &mut PolicyProblems, policy: &Policy) {
    for (key, path) in database_paths(policy) {
        let template = match PathTemplate::parse(policy, path) {
            Ok(Some(template)) => template,
            Ok(None) => continue,
            Err(mistake) => {
                found.add(&key, mistake);
                continue;
            }
        };
        for (name, variable) in &policy.variables {
            if let Some(default) = variables::default_value_of(variable)
                && let Err(mistake) = template.check_value(name, &default)
            {
                found.add(&["variables", name, "default"], mistake);
            }
        }
    }
}

/// Records a mistake if two names in a section of the policy differ only in letter case. TOML
/// tells `t` from `T`, and SQL does not.
fn check_names_are_distinct<T>(
    found: &mut PolicyProblems,
    section: &[&str],
    entries: &BTreeMap<String, T>,
) {
    let mut seen_names = BTreeSet::new();
    for name in entries.keys() {
        let is_new = seen_names.insert(name.to_ascii_lowercase());
        if !is_new {
            let key = [section, &[name]].concat();
            found.add(&key, "is given twice: names match in any letter case.");
        }
    }
}

/// Records the mistakes in the policy's `[databases]`: their number, names, paths and tables'
/// rules.
fn check_attached_databases(found: &mut PolicyProblems, policy: &Policy) {
    if policy.databases.len() > MAX_ATTACHED_DATABASES {
        let message = format!(
            "may hold at most {MAX_ATTACHED_DATABASES}. Serve the rest from another server."
        );
        found.add(&["databases"], message);
    }
    let uses_live_hiding = policy.restricts_data() && policy.access.hiding == HidingMode::Live;
    if uses_live_hiding && !policy.databases.is_empty() {
        let message = "a policy that withholds anything serves several databases only when \
                       sealed. Set access.hiding = \"sealed\", which is the default.";
        found.add(&["databases"], message);
    }
    check_names_are_distinct(found, &["databases"], &policy.databases);
    for (name, database) in &policy.databases {
        if let Some(mistake) = mistake_in_database_name(name) {
            found.add(&["databases", name], format!("the name {mistake}. Choose another."));
        }
        if database.path.as_os_str().is_empty() {
            found.add(&["databases", name, "path"], "is empty.");
        }
        check_tables_section(found, &["databases", name, "tables"], &database.tables);
    }
}

/// Records what contradicts the policy's keys `tenant`, or a path that holds the tenant's variable.
fn check_tenant_keys(found: &mut PolicyProblems, policy: &Policy) {
    for (name, view) in &policy.views {
        let rules = policy.rules_for(name);
        if view.tenant.is_some() && rules.is_some_and(|rules| rules.tenant != view.tenant) {
            found.add(&["views", name, "tenant"], "differs from its `tenant` under [tables].");
        }
    }
    let needs_list_of_tables =
        policy.has_tenant_key() || (policy.requires_ties() && policy.has_file_for_all_tenants());
    if needs_list_of_tables && policy.access.tables == Some(TableAccess::All) {
        let message = "cannot be \"all\" in a policy that keeps tenants apart, since a new table \
                       would show every tenant's rows. Say \"listed\".";
        found.add(&["access", "tables"], message);
    }
    if !policy.has_tenant_key() {
        return;
    }
    let Some((name, variable)) = policy.tenant_variable() else {
        let message = "the key `tenant` needs the tenant's variable. Declare [variables.tenant], \
                       with the type \"integer\" or \"string\".";
        return found.add(&["variables"], message);
    };
    if ![ParameterKind::Integer, ParameterKind::String].contains(&variable.kind) {
        let message = "the tenant's variable must have the type \"integer\" or \"string\".";
        found.add(&["variables", name, "type"], message);
    }
}

/// Records the mistakes in the rules of all tables of one database. `section` is the policy's key
/// that holds those rules.
fn check_tables_section(
    found: &mut PolicyProblems,
    section: &[&str],
    tables: &BTreeMap<String, TableRules>,
) {
    check_names_are_distinct(found, section, tables);
    for (name, rules) in tables {
        check_table_rules(found, &[section, &[name]].concat(), rules);
    }
}

/// Records the contradictions in one table's rules, such as a mask on a hidden column.
fn check_table_rules(found: &mut PolicyProblems, table_key: &[&str], rules: &TableRules) {
    let key_of = |rule| [table_key, &[rule]].concat();
    if !rules.hide.is_empty() && rules.columns.is_some() {
        found.add(&key_of("hide"), "give `hide` or `columns`, not both.");
    }
    if rules.columns.as_ref().is_some_and(Vec::is_empty) {
        found.add(&key_of("columns"), "is empty. To hide the table, say `hidden = true`.");
    }
    if rules.shared && rules.tenant.is_some() {
        let message = "give `tenant` or `shared`, not both. To share the rows of no tenant, write \
                       tenant = { column = \"…\", null = \"shared\" }.";
        found.add(&key_of("shared"), message);
    }
    check_names_are_distinct(found, &key_of("mask"), &rules.mask);
    check_names_are_distinct(found, &key_of("notes"), &rules.notes);
    for column in rules.mask.keys() {
        if rules.hides_column(column) {
            let key = [table_key, &["mask", column]].concat();
            found.add(&key, "masks a column that `hide` or `columns` leaves hidden.");
        }
    }
}
