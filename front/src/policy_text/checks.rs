//! Finds the mistakes in a policy's SQL and in the tools that it declares, as far as they show
//! without the database.
//!
//! Each `check_` function adds what it finds to `problems`, under the path of the TOML key that is
//! at fault.

use std::collections::BTreeMap;

use serde_json::Value;
use shop_sql_config::{
    NamedQuery, ParameterDeclaration, ParameterKind, Policy, PolicyTest, TableRules, Tool,
    validation, validation::PolicyProblems,
};
use shop_sql_messages::failure::FailureCode;
use shop_sql_syntax::{
    admission,
    names::did_you_mean,
    token::{TokenKind, tokens, without_final_semicolons},
};

use crate::tools::PAGING_ARGUMENTS;

/// The longest description that a policy may give a database or a named query. Hosts cut the
/// server's `instructions` and a tool's description at 2,048 characters, and both hold other text
/// too.
const MAX_DESCRIPTION_CHARS: usize = 1000;
/// The longest name that the APIs of language models accept for a tool or a tool's argument.
const MAX_TOOL_API_NAME_BYTES: usize = 64;

/// Returns all the mistakes in a policy that show without the database, both in its structure and
/// in its SQL.
pub fn find_policy_problems(policy: &Policy) -> PolicyProblems {
    let mut problems = validation::find_structure_problems(policy);
    check_databases(&mut problems, policy);
    check_views(&mut problems, policy);
    check_term_definitions(&mut problems, policy);
    for (index, test) in policy.tests.iter().enumerate() {
        check_policy_test(&mut problems, &(index + 1).to_string(), test);
    }
    for (finding, reason) in &policy.review.accept {
        if reason.trim().is_empty() {
            problems.add(&["review", "accept", finding], "needs the reason why it is accepted.");
        }
    }
    for name in policy.variables.keys() {
        if !is_plain_ascii_name(name) {
            let message = format!(
                "a variable's name takes 1 to {MAX_TOOL_API_NAME_BYTES} ASCII letters, \
                 digits or `_`."
            );
            problems.add(&["variables", name], message);
        }
    }
    for (name, query) in &policy.queries {
        check_named_query(&mut problems, name, query);
    }
    problems
}

/// Checks the description and the tables' rules of the main database and of each attached one.
fn check_databases(problems: &mut PolicyProblems, policy: &Policy) {
    if let Some(description) = &policy.database.description {
        check_description_length(problems, &["database", "description"], description);
    }
    check_masks_and_row_filters(problems, policy, &["tables"], &policy.tables);
    for (name, database) in &policy.databases {
        if let Some(description) = &database.description {
            check_description_length(problems, &["databases", name, "description"], description);
        }
        let tables_key = ["databases", name, "tables"];
        check_masks_and_row_filters(problems, policy, &tables_key, &database.tables);
    }
}

/// Checks that each of the policy's views is one read-only query, and has a name that is not
/// reserved.
fn check_views(problems: &mut PolicyProblems, policy: &Policy) {
    for (name, view) in &policy.views {
        let sql_key = ["views", name, "sql"];
        match admission::admit_with_placeholders(&view.sql) {
            Ok(_) => {
                check_rule_sql(problems, policy, &sql_key, without_final_semicolons(&view.sql))
            }
            Err(failure) => problems.add(&sql_key, failure.message),
        }
        let lower_case = name.to_ascii_lowercase();
        let is_reserved = lower_case.starts_with("sqlite_") || lower_case.contains("shop_sql");
        if name.is_empty() || name.contains('\0') || is_reserved {
            problems.add(&["views", name], "is empty or reserved. Choose another name.");
        }
    }
}

/// Checks that each business term that the policy defines has a description, and that its SQL is
/// one read-only query.
fn check_term_definitions(problems: &mut PolicyProblems, policy: &Policy) {
    for (name, definition) in &policy.definitions {
        if definition.description.trim().is_empty() {
            problems.add(&["definitions", name, "description"], "is empty.");
        }
        if let Some(sql) = &definition.sql
            && let Err(failure) = admission::admit(sql, policy.limits.max_sql_bytes)
        {
            problems.add(&["definitions", name, "sql"], failure.message);
        }
    }
}

/// Checks that a description in the policy is short enough for hosts to show it whole.
fn check_description_length(problems: &mut PolicyProblems, key: &[&str], description: &str) {
    if description.chars().count() > MAX_DESCRIPTION_CHARS {
        let message =
            format!("is longer than {MAX_DESCRIPTION_CHARS} characters, and hosts would cut it.");
        problems.add(key, message);
    }
}

/// Checks the SQL of every column mask and every row filter of one database's tables.
fn check_masks_and_row_filters(
    problems: &mut PolicyProblems,
    policy: &Policy,
    tables_key: &[&str],
    tables: &BTreeMap<String, TableRules>,
) {
    for (table, rules) in tables {
        for (column, mask) in &rules.mask {
            let key = [tables_key, &[table, "mask", column]].concat();
            check_rule_sql(problems, policy, &key, mask);
        }
        if let Some(row_filter) = &rules.rows {
            let key = [tables_key, &[table, "rows"]].concat();
            check_rule_sql(problems, policy, &key, row_filter);
        }
    }
}

/// Checks that the SQL of a mask, a row filter or a view can be embedded in a larger query, and
/// that each of its placeholders names one of the policy's variables.
fn check_rule_sql(problems: &mut PolicyProblems, policy: &Policy, key: &[&str], sql: &str) {
    if let Err(mistake) = admission::check_rule_sql(sql) {
        problems.add(key, format!("{mistake}."));
        return;
    }
    for token in tokens(sql) {
        let placeholder = token.text;
        if token.kind != TokenKind::Placeholder
            || is_declared_placeholder(placeholder, &policy.variables)
        {
            continue;
        }
        let variable_names = policy.variables.keys().map(String::as_str);
        let did_you_mean = did_you_mean(&placeholder[1..], variable_names);
        let message = format!(
            "the placeholder {placeholder} must be written :name and declared as \
             variables.name.{did_you_mean}"
        );
        problems.add(key, message);
    }
}

/// Whether an SQL placeholder is written as `:name`, with a name that is a key of `declared`.
fn is_declared_placeholder<T>(placeholder: &str, declared: &BTreeMap<String, T>) -> bool {
    placeholder.strip_prefix(':').is_some_and(|name| declared.contains_key(name))
}

/// Checks that one of the policy's tests expects either rows of plain values or a known error code.
/// `test_number` counts from 1.
fn check_policy_test(problems: &mut PolicyProblems, test_number: &str, test: &PolicyTest) {
    if test.rows.is_some() == test.error.is_some() {
        problems.add(&["tests", test_number], "needs `rows` or `error`, and not both.");
    }
    let error_codes = FailureCode::ALL.map(FailureCode::name);
    if let Some(code) = test.error.as_deref()
        && !error_codes.contains(&code)
    {
        let message = format!("is not an error code.{}", did_you_mean(code, error_codes));
        problems.add(&["tests", test_number, "error"], message);
    }
    if let Some(rows) = &test.rows
        && !rows.iter().flatten().all(spells_an_sql_value)
    {
        let message = "takes numbers, quoted text, true, false, and {} for NULL.";
        problems.add(&["tests", test_number, "rows"], message);
    }
}

/// Whether a value in a test's expected rows stands for one SQL value. TOML has no null, so an
/// empty table stands for NULL.
fn spells_an_sql_value(value: &Value) -> bool {
    match value {
        Value::Array(_) => false,
        Value::Object(table) => table.is_empty(),
        _ => true,
    }
}

/// Checks a named query's name, description, SQL and parameters.
fn check_named_query(problems: &mut PolicyProblems, name: &str, query: &NamedQuery) {
    if !is_plain_ascii_name(&name.replace('-', "_")) {
        let message = format!(
            "a tool's name takes 1 to {MAX_TOOL_API_NAME_BYTES} ASCII letters, digits, `_` or `-`."
        );
        problems.add(&["queries", name], message);
    }
    let is_reserved_tool_name = Tool::ALL.iter().any(|tool| {
        !tool.can_be_replaced_by_named_query() && tool.name().eq_ignore_ascii_case(name)
    });
    if is_reserved_tool_name {
        problems.add(&["queries", name], "is the name of a built-in tool.");
    }
    if query.description.trim().is_empty() {
        problems.add(&["queries", name, "description"], "is empty.");
    }
    check_description_length(problems, &["queries", name, "description"], &query.description);

    match admission::admit_with_placeholders(&query.sql) {
        Ok(sql) => {
            let placeholders: Vec<&str> = sql.placeholders().map(|token| token.text).collect();
            check_query_parameters(problems, name, query, &placeholders);
        }
        Err(failure) => problems.add(&["queries", name, "sql"], failure.message),
    }
}

/// Checks that the placeholders in a named query's SQL and its declared parameters match, and that
/// each parameter has a valid name and default.
fn check_query_parameters(
    problems: &mut PolicyProblems,
    query_name: &str,
    query: &NamedQuery,
    placeholders: &[&str],
) {
    for placeholder in placeholders {
        if !is_declared_placeholder(placeholder, &query.params) {
            let parameter_names = query.params.keys().map(String::as_str);
            let did_you_mean = did_you_mean(&placeholder[1..], parameter_names);
            let message = format!(
                "{placeholder} must be written :name and declared as params.name.{did_you_mean}"
            );
            problems.add(&["queries", query_name, "sql"], message);
        }
    }
    for (name, parameter) in &query.params {
        let key = ["queries", query_name, "params", name];
        if !is_plain_ascii_name(name) {
            let message = format!(
                "a parameter's name takes 1 to {MAX_TOOL_API_NAME_BYTES} ASCII letters, \
                 digits or `_`."
            );
            problems.add(&key, message);
        }
        if PAGING_ARGUMENTS.iter().any(|paging_argument| paging_argument.name == name) {
            problems.add(&key, "is reserved for paging.");
        }
        if !placeholders.iter().any(|placeholder| placeholder[1..] == **name) {
            problems.add(&key, "is not used in the SQL.");
        }
        if !default_has_declared_type(parameter) {
            let default_key = ["queries", query_name, "params", name, "default"];
            problems.add(&default_key, "is not of the parameter's type.");
        }
    }
}

/// Whether a parameter's default value has the type that the parameter declares. A parameter
/// without a default passes.
fn default_has_declared_type(parameter: &ParameterDeclaration) -> bool {
    let Some(default) = &parameter.default else { return true };
    match parameter.kind {
        ParameterKind::String => default.is_string(),
        ParameterKind::Integer => default.is_i64(),
        ParameterKind::Number => default.is_number(),
        ParameterKind::Boolean => default.is_boolean(),
    }
}

/// Whether `name` is 1 to `MAX_TOOL_API_NAME_BYTES` ASCII letters, digits or underscores.
fn is_plain_ascii_name(name: &str) -> bool {
    (1..=MAX_TOOL_API_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
