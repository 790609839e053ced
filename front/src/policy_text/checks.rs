//! The mistakes in a policy's SQL and in the tools that it declares, as far as they show without the database.

use std::collections::BTreeMap;

use serde_json::Value;
use shop_sql_config::{
    NamedQuery, Parameter, ParameterKind, Policy, PolicyTest, TableRules, Tool, validation,
    validation::Problems,
};
use shop_sql_messages::failure::Code;
use shop_sql_syntax::{
    admission,
    names::suggestion,
    token::{Kind, tokens, without_final_semicolons},
};

use crate::tools::PAGING_ARGUMENTS;

/// Hosts cut `instructions` and a tool's description at 2,048, and both hold other text too.
const MAX_DESCRIPTION_CHARS: usize = 1000;
/// What model APIs accept as a tool's or an argument's name.
const MAX_NAME_BYTES: usize = 64;

/// The policy's problems in its SQL, and those in its structure.
pub fn problems(policy: &Policy) -> Problems {
    let mut found = validation::problems(policy);
    if let Some(text) = &policy.database.description {
        description(&mut found, &["database", "description"], text);
    }
    rules_of_tables(&mut found, policy, &["tables"], &policy.tables);
    for (name, database) in &policy.databases {
        if let Some(text) = &database.description {
            description(&mut found, &["databases", name, "description"], text);
        }
        rules_of_tables(&mut found, policy, &["databases", name, "tables"], &database.tables);
    }
    for (name, view) in &policy.views {
        let key = ["views", name, "sql"];
        match admission::admit_with_placeholders(&view.sql) {
            Ok(_) => rule(&mut found, policy, &key, without_final_semicolons(&view.sql)),
            Err(failure) => found.add(&key, failure.message),
        }
        let lower = name.to_ascii_lowercase();
        if name.is_empty()
            || name.contains('\0')
            || lower.starts_with("sqlite_")
            || lower.contains("shop_sql")
        {
            found.add(&["views", name], "is empty or reserved. Choose another name.");
        }
    }
    for (name, definition) in &policy.definitions {
        if definition.description.trim().is_empty() {
            found.add(&["definitions", name, "description"], "is empty.");
        }
        if let Some(Err(failure)) =
            definition.sql.as_ref().map(|sql| admission::admit(sql, policy.limits.max_sql_bytes))
        {
            found.add(&["definitions", name, "sql"], failure.message);
        }
    }
    for (at, test) in policy.tests.iter().enumerate() {
        policy_test(&mut found, &(at + 1).to_string(), test);
    }
    for (finding, _) in policy.review.accept.iter().filter(|(_, reason)| reason.trim().is_empty()) {
        found.add(&["review", "accept", finding], "needs the reason why it is accepted.");
    }
    for name in policy.variables.keys().filter(|name| !is_name(name)) {
        let message =
            format!("a variable's name takes 1 to {MAX_NAME_BYTES} ASCII letters, digits or `_`.");
        found.add(&["variables", name], message);
    }
    for (name, query) in &policy.queries {
        named_query(&mut found, name, query);
    }
    found
}

fn description(found: &mut Problems, key: &[&str], text: &str) {
    if text.chars().count() > MAX_DESCRIPTION_CHARS {
        found.add(
            key,
            format!("is longer than {MAX_DESCRIPTION_CHARS} characters, and hosts would cut it."),
        );
    }
}

fn rules_of_tables(
    found: &mut Problems,
    policy: &Policy,
    section: &[&str],
    tables: &BTreeMap<String, TableRules>,
) {
    for (name, rules) in tables {
        for (column, mask) in &rules.mask {
            rule(found, policy, &[section, &[name, "mask", column]].concat(), mask);
        }
        if let Some(rows) = &rules.rows {
            rule(found, policy, &[section, &[name, "rows"]].concat(), rows);
        }
    }
}

fn rule(found: &mut Problems, policy: &Policy, key: &[&str], sql: &str) {
    if let Err(mistake) = admission::check_rule(sql) {
        return found.add(key, format!("{mistake}."));
    }
    for placeholder in
        tokens(sql).filter(|token| token.kind == Kind::Placeholder).map(|token| token.text)
    {
        if placeholder.strip_prefix(':').is_none_or(|name| !policy.variables.contains_key(name)) {
            let near = suggestion(&placeholder[1..], policy.variables.keys().map(String::as_str));
            found.add(key, format!("the placeholder {placeholder} must be written :name and declared as variables.name.{near}"));
        }
    }
}

fn policy_test(found: &mut Problems, number: &str, test: &PolicyTest) {
    if test.rows.is_some() == test.error.is_some() {
        found.add(&["tests", number], "needs `rows` or `error`, and not both.");
    }
    let codes = Code::ALL.map(Code::name);
    if let Some(code) = test.error.as_deref().filter(|code| !codes.contains(code)) {
        found.add(
            &["tests", number, "error"],
            format!("is not an error code.{}", suggestion(code, codes)),
        );
    }
    let is_value =
        |value: &Value| !value.is_array() && value.as_object().is_none_or(|table| table.is_empty());
    if !test.rows.iter().flatten().flatten().all(is_value) {
        found.add(
            &["tests", number, "rows"],
            "takes numbers, quoted text, true, false, and {} for NULL.",
        );
    }
}

fn named_query(found: &mut Problems, name: &str, query: &NamedQuery) {
    if !is_name(&name.replace('-', "_")) {
        let message =
            format!("a tool's name takes 1 to {MAX_NAME_BYTES} ASCII letters, digits, `_` or `-`.");
        found.add(&["queries", name], message);
    }
    if Tool::ALL
        .iter()
        .any(|tool| !tool.yields_to_a_query() && tool.name().eq_ignore_ascii_case(name))
    {
        found.add(&["queries", name], "is the name of a built-in tool.");
    }
    if query.description.trim().is_empty() {
        found.add(&["queries", name, "description"], "is empty.");
    }
    description(found, &["queries", name, "description"], &query.description);

    let placeholders: Vec<&str> = match admission::admit_with_placeholders(&query.sql) {
        Ok(sql) => sql.placeholders().map(|token| token.text).collect(),
        Err(failure) => return found.add(&["queries", name, "sql"], failure.message),
    };
    for placeholder in &placeholders {
        if placeholder
            .strip_prefix(':')
            .is_none_or(|parameter| !query.params.contains_key(parameter))
        {
            let near = suggestion(&placeholder[1..], query.params.keys().map(String::as_str));
            let message =
                format!("{placeholder} must be written :name and declared as params.name.{near}");
            found.add(&["queries", name, "sql"], message);
        }
    }
    for (parameter, declared) in &query.params {
        let key = ["queries", name, "params", parameter];
        if !is_name(parameter) {
            found.add(
                &key,
                format!(
                    "a parameter's name takes 1 to {MAX_NAME_BYTES} ASCII letters, digits or `_`."
                ),
            );
        }
        if PAGING_ARGUMENTS.iter().any(|paging| paging.name == parameter) {
            found.add(&key, "is reserved for paging.");
        }
        if !placeholders.iter().any(|used| used[1..] == **parameter) {
            found.add(&key, "is not used in the SQL.");
        }
        if !default_fits(declared) {
            found.add(
                &["queries", name, "params", parameter, "default"],
                "is not of the parameter's type.",
            );
        }
    }
}

fn default_fits(parameter: &Parameter) -> bool {
    parameter.default.as_ref().is_none_or(|default| match parameter.kind {
        ParameterKind::String => default.is_string(),
        ParameterKind::Integer => default.is_i64(),
        ParameterKind::Number => default.is_number(),
        ParameterKind::Boolean => default.is_boolean(),
    })
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
