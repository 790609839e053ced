//! Serves the `[views]` of a policy that withholds nothing, as ordinary temporary views on the file.
//!
//! Such a view may call the functions that only rules may call, such as `pseudonym()`. But SQLite compiles a view
//! as part of the agent's statement, and its authorizer cannot tell a view from a `WITH` clause of the same name.
//! So the views call each of those functions by an **alias**, its name after `RULE_FUNCTION_ALIAS_PREFIX`. The authorizer
//! denies the function's own name to the agent, and `refuse_function_aliases` denies the alias.

use std::collections::HashSet;

use shop_sql_messages::failure::CallFailure;
use shop_sql_rules::{
    RULE_FUNCTION_ALIAS_PREFIX,
    plan::{PlannedDatabase, name_of_view_before_rules, view_definition},
};
use shop_sql_sqlite::{
    error::{Result, denied_by_policy},
    reserved::{is_rule_function, rule_function_names},
};
use shop_sql_syntax::{
    names::quote_name,
    token::{Token, replace_tokens, tokens},
};

/// Creates a temporary view for each of the policy's `[views]`, on a connection that has the file as `main`.
pub(super) fn create_added_views(planned: &mut PlannedDatabase) -> Result<()> {
    if planned.policy.views.is_empty() {
        return Ok(());
    }
    let mut views = Vec::new();
    let mut called_aliases = HashSet::new();
    for entry in planned.plan.shown_entries().filter(|entry| entry.is_policy_view) {
        let Some(query) = entry.view_query() else { continue };
        let definition = planned.resolver().with_real_schema(&view_definition(query));
        let definition = with_function_aliases(&definition, &mut called_aliases);
        // The code that describes a view looks for the view's query under this second name.
        views.push((name_of_view_before_rules(&entry.name), definition.clone()));
        views.push((entry.name.clone(), definition));
    }
    planned.connection.set_temporary_views(&views)?;

    // An FTS4 table can name a function in its arguments, so an alias that no view needs is denied outright.
    let mut denied = planned.policy.access.deny_functions.clone();
    for function in rule_function_names() {
        let alias = alias_of(function);
        if !called_aliases.contains(&alias) {
            denied.push(alias);
        }
    }
    planned.connection.install_authorizer(HashSet::new(), denied)
}

/// Refuses agent SQL that contains the alias of a rule function, however the alias is quoted.
pub(super) fn refuse_function_aliases(sql: &str) -> std::result::Result<(), CallFailure> {
    for name in tokens(sql).filter_map(|token| token.as_name()) {
        if name.to_ascii_lowercase().starts_with(RULE_FUNCTION_ALIAS_PREFIX) {
            return Err(denied_by_policy(&name));
        }
    }
    Ok(())
}

/// Rewrites a view's definition to call each rule function by its alias, and adds those aliases to `called`.
fn with_function_aliases(definition: &str, called: &mut HashSet<String>) -> String {
    let mut remaining_tokens = tokens(definition);
    replace_tokens(definition, |token| {
        remaining_tokens.next();
        let name = token.as_name()?;
        if !is_rule_function(&name) || !starts_with_arguments(remaining_tokens.clone()) {
            return None;
        }
        let alias = alias_of(&name);
        let quoted = quote_name(&alias);
        called.insert(alias);
        Some(format!(" {quoted}"))
    })
}

/// Whether the tokens that follow a name begin with the arguments of a function call. A `WITH`
/// clause's name can have parentheses after it too, but `AS` and the clause's query follow those.
fn starts_with_arguments<'a>(mut following: impl Iterator<Item = Token<'a>>) -> bool {
    let opening = following.next();
    if !opening.is_some_and(|token| token.is("(")) {
        return false;
    }
    // A clause's list of columns has no parentheses inside it.
    let parenthesis = following.find(|token| token.is("(") || token.is(")"));
    let is_flat_list = parenthesis.is_some_and(|token| token.is(")"));
    let after_list: Vec<Token> = following.take(3).collect();
    let is_with_clause = match after_list.as_slice() {
        [first, second, third] if first.is("AS") => {
            second.is("(") || second.is("NOT") || (second.is("MATERIALIZED") && third.is("("))
        }
        _ => false,
    };
    !(is_flat_list && is_with_clause)
}

/// The name, in lower case, by which the policy's views call a rule function.
fn alias_of(rule_function: &str) -> String {
    format!("{RULE_FUNCTION_ALIAS_PREFIX}{}", rule_function.to_ascii_lowercase())
}
