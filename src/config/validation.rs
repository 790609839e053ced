//! The mistakes in a policy that show without the database. A worker finds the rest.

use std::collections::{BTreeMap, HashSet};

use shop_sql_lexer::{gate, names::suggestion};
use shop_sql_wire::{
    call::Problem,
    policy::{NamedQuery, ParameterKind, Policy, TableRules, Tool},
};

use crate::{front::PAGING_ARGUMENTS, roles::MAX_WORKERS};

/// Hosts cut `instructions` and a tool's description at 2,048, and both hold other text too.
const MAX_DESCRIPTION_CHARS: usize = 1000;
/// What model APIs accept as a tool's or an argument's name.
const MAX_NAME_BYTES: usize = 64;
const MAX_PROBLEMS: usize = 20;

struct Problems(Vec<Problem>);

pub fn problems(policy: &Policy) -> Vec<Problem> {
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
        found.unless(
            (least..=most).contains(&value),
            &["limits", key],
            format!("must be from {least} to {most}."),
        );
    }
    for (section, path) in [("database", &policy.database.path), ("audit", &policy.audit.path)] {
        found.unless(
            path.as_ref().is_none_or(|path| !path.as_os_str().is_empty()),
            &[section, "path"],
            "is empty.",
        );
    }
    found.description(
        &["database", "description"],
        policy.database.description.as_deref().unwrap_or_default(),
    );
    found.distinct(&["tables"], &policy.tables);
    policy.tables.iter().for_each(|(name, rules)| found.table(name, rules));
    policy.queries.iter().for_each(|(name, query)| found.query(name, query));
    found.0
}

impl Problems {
    fn unless(&mut self, holds: bool, key: &[&str], message: impl Into<String>) {
        if !holds && self.0.len() < MAX_PROBLEMS {
            self.0.push(Problem::new(key, message));
        }
    }

    fn description(&mut self, key: &[&str], text: &str) {
        let message = format!("is longer than {MAX_DESCRIPTION_CHARS} characters, and hosts would cut it.");
        self.unless(text.chars().count() <= MAX_DESCRIPTION_CHARS, key, message);
    }

    /// TOML tells `t` from `T`, and SQL does not.
    fn distinct<T>(&mut self, key: &[&str], entries: &BTreeMap<String, T>) {
        let mut seen = HashSet::new();
        for name in entries.keys() {
            let message = "is given twice: names match in any letter case.";
            self.unless(seen.insert(name.to_ascii_lowercase()), &[key, &[name]].concat(), message);
        }
    }

    fn table(&mut self, name: &str, rules: &TableRules) {
        let one_list = rules.hide.is_empty() || rules.columns.is_none();
        self.unless(one_list, &["tables", name, "hide"], "give `hide` or `columns`, not both.");
        let shows_some = rules.columns.as_ref().is_none_or(|columns| !columns.is_empty());
        self.unless(
            shows_some,
            &["tables", name, "columns"],
            "is empty. To hide the table, say `hidden = true`.",
        );
        self.distinct(&["tables", name, "mask"], &rules.mask);
        self.distinct(&["tables", name, "notes"], &rules.notes);
        for (column, mask) in &rules.mask {
            let key = ["tables", name, "mask", column];
            self.unless(!rules.hides(column), &key, "masks a column that `hide` or `columns` leaves hidden.");
            self.expression(&key, mask);
        }
        rules.rows.iter().for_each(|rows| self.expression(&["tables", name, "rows"], rows));
    }

    fn expression(&mut self, key: &[&str], sql: &str) {
        if let Err(mistake) = gate::check_expression(sql) {
            self.unless(false, key, format!("{mistake}."));
        }
    }

    fn query(&mut self, name: &str, query: &NamedQuery) {
        let key = ["queries", name];
        let message = format!("a tool's name takes 1 to {MAX_NAME_BYTES} ASCII letters, digits, `_` or `-`.");
        self.unless(is_name(&name.replace('-', "_")), &key, message);
        let is_free = Tool::ALL.iter().all(|tool| !tool.name().eq_ignore_ascii_case(name));
        self.unless(is_free, &key, "is the name of a built-in tool.");
        self.unless(!query.description.trim().is_empty(), &["queries", name, "description"], "is empty.");
        self.description(&["queries", name, "description"], &query.description);

        let placeholders: Vec<&str> = match gate::admit_with_placeholders(&query.sql) {
            Ok(sql) => sql.placeholders().map(|token| token.text).collect(),
            Err(failure) => return self.unless(false, &["queries", name, "sql"], failure.message),
        };
        for placeholder in &placeholders {
            let parameter = placeholder.strip_prefix(':');
            if parameter.is_none_or(|parameter| !query.params.contains_key(parameter)) {
                let near = suggestion(&placeholder[1..], query.params.keys().map(String::as_str));
                let message =
                    format!("{placeholder} must be written :name and declared as params.name.{near}");
                self.unless(false, &["queries", name, "sql"], message);
            }
        }
        for (parameter, declared) in &query.params {
            let key = ["queries", name, "params", parameter];
            let message =
                format!("a parameter's name takes 1 to {MAX_NAME_BYTES} ASCII letters, digits or `_`.");
            self.unless(is_name(parameter), &key, message);
            self.unless(
                PAGING_ARGUMENTS.iter().all(|paging| paging.name != parameter),
                &key,
                "is reserved for paging.",
            );
            self.unless(
                placeholders.iter().any(|used| used[1..] == **parameter),
                &key,
                "is not used in the SQL.",
            );
            let fits = declared.default.as_ref().is_none_or(|default| match declared.kind {
                ParameterKind::String => default.is_string(),
                ParameterKind::Integer => default.is_i64(),
                ParameterKind::Number => default.is_number(),
                ParameterKind::Boolean => default.is_boolean(),
            });
            self.unless(fits, &[&key[..], &["default"]].concat(), "is not of the parameter's type.");
        }
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
