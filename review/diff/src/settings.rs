//! Compares every key of two policies that is not about one table, with defaults filled in.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};
use shop_sql_config::{
    AccessSection, AuditSection, DatabaseSection, ExportsSection, HidingMode, LandlockSetting,
    ParameterDeclaration, Policy, SandboxSection, SecretsSection, ServerConfig, TableAccess, Tool,
};

use crate::{
    change::PolicyChanges,
    markdown::{code_span, code_span_list, sql_code_span},
    old_and_new::OldAndNew,
    paths::{PathSetting, compare_attached_databases, compare_path_setting},
    sql_text::{is_same_sql, lowercase_set},
};

/// Records the changes in every policy key that is not about one table. `changes` must already hold
/// the changes to the tables.
pub fn compare_settings(configs: OldAndNew<&ServerConfig>, changes: &mut PolicyChanges) {
    let policies = configs.map(|config| &config.policy);
    let OldAndNew { old, new } = policies;
    // Every field of the policy is named, so that a new key does not compile until it is compared.
    let Policy {
        version,
        database: DatabaseSection { path: database_path, description: _ },
        limits,
        sandbox: SandboxSection { landlock },
        access: AccessSection { tables: _, tools: _, deny_functions: _, hiding: _ },
        audit: AuditSection { path: audit_log, key_file: audit_key_file },
        exports: ExportsSection { path: export_folder, max_mib: max_export_mib },
        sealed,
        secrets: SecretsSection { key_file: pseudonym_key_file },
        variables,
        definitions,
        queries: _,
        tests: _,
        review: _,
        tables: _,
        views: _,
        databases: _,
        attached_as: _,
        derived_from: _,
    } = new;

    compare_value("version", &old.version, version, None, changes);
    compare_table_access(policies, changes);
    compare_hiding_mode(policies, changes);
    compare_landlock_need(old.sandbox.landlock, *landlock, changes);
    compare_upper_bounds("limits", &json!(old.limits), &json!(limits), changes);
    compare_upper_bounds("sealed", &json!(old.sealed), &json!(sealed), changes);
    let export_bounds = [old.exports.max_mib, *max_export_mib].map(|mib| json!({ "max_mib": mib }));
    compare_upper_bounds("exports", &export_bounds[0], &export_bounds[1], changes);
    compare_offered_tools(policies, changes);
    compare_denied_functions(policies, changes);
    for (setting, paths) in [
        (PathSetting::MainDatabase, OldAndNew { old: &old.database.path, new: database_path }),
        (PathSetting::ExportFolder, OldAndNew { old: &old.exports.path, new: export_folder }),
        (PathSetting::AuditLog, OldAndNew { old: &old.audit.path, new: audit_log }),
        (PathSetting::AuditKeyFile, OldAndNew { old: &old.audit.key_file, new: audit_key_file }),
        (
            PathSetting::PseudonymKeyFile,
            OldAndNew { old: &old.secrets.key_file, new: pseudonym_key_file },
        ),
    ] {
        compare_path_setting(setting, paths, configs, changes);
    }
    compare_attached_databases(configs, changes);
    compare_parameters("variables", &old.variables, variables, changes);
    for name in keys_of_either(&old.definitions, definitions) {
        if old.definitions.get(name) != definitions.get(name) {
            let message = "The agent is told something else of this word.";
            changes.add_not_widening(format!("definitions.{name}"), message);
        }
    }
    compare_named_queries(policies, changes);
    compare_policy_tests(policies, changes);
    compare_accepted_findings(policies, changes);

    let stops_withholding = old.restricts_data() && !new.restricts_data();
    if stops_withholding && !changes.any_widens() {
        changes.add_widening(
            "tables",
            "Nothing is withheld any more, so SQLite's own tables and shadow tables can be read.",
        );
    }
}

/// Records a change if a setting's old and new value differ. The change widens access if
/// `why_it_widens` is given, and that sentence then ends the message.
fn compare_value<T: Serialize>(
    subject: &str,
    old: &T,
    new: &T,
    why_it_widens: Option<&str>,
    changes: &mut PolicyChanges,
) {
    let old = json!(old);
    let new = json!(new);
    if old == new {
        return;
    }
    let message = format!("It was {old}, and is now {new}.");
    match why_it_widens {
        Some(reason) => changes.add_widening(subject, format!("{message} {reason}")),
        None => changes.add_not_widening(subject, message),
    }
}

/// Records a change in `access.tables`, which decides whether a table without rules is visible.
fn compare_table_access(policies: OldAndNew<&Policy>, changes: &mut PolicyChanges) {
    let OldAndNew { old, new } = policies.map(Policy::table_access);
    let why_it_widens = if new == TableAccess::All {
        Some("Every table is visible, also one that is added later.")
    } else if old == TableAccess::Listed {
        Some("A table is visible if a rule, a view or a named query reads it.")
    } else {
        None
    };
    compare_value("access.tables", &old, &new, why_it_widens, changes);
}

/// Records a change in `access.hiding`, which decides whether the agent's SQL runs on a copy of the
/// visible data or on the real file.
fn compare_hiding_mode(policies: OldAndNew<&Policy>, changes: &mut PolicyChanges) {
    let OldAndNew { old, new } = policies.map(|policy| policy.access.hiding);
    let why_it_widens = if new == HidingMode::Live && policies.old.restricts_data() {
        Some("The agent's SQL runs on the file that holds the withheld data.")
    } else {
        None
    };
    compare_value("access.hiding", &old, &new, why_it_widens, changes);
}

/// Records a change in `sandbox.landlock`, which decides whether the server may run without Landlock.
fn compare_landlock_need(old: LandlockSetting, new: LandlockSetting, changes: &mut PolicyChanges) {
    let why_it_widens = match new {
        LandlockSetting::BestEffort => Some("The server may run without Landlock."),
        LandlockSetting::Required => None,
    };
    compare_value("sandbox.landlock", &old, &new, why_it_widens, changes);
}

/// Records a change for each number that differs in a policy section such as `[limits]`, which is
/// given as a JSON object. Each number is an upper bound, and a missing number means no bound.
fn compare_upper_bounds(section: &str, old: &Value, new: &Value, changes: &mut PolicyChanges) {
    let objects = [old, new].into_iter().filter_map(Value::as_object);
    let keys: BTreeSet<&String> = objects.flat_map(|object| object.keys()).collect();
    for key in keys {
        let bounds = OldAndNew { old: old[key].as_u64(), new: new[key].as_u64() };
        if bounds.old == bounds.new {
            continue;
        }
        let widens = bounds.new.unwrap_or(u64::MAX) > bounds.old.unwrap_or(u64::MAX);
        let texts = bounds.map(|bound| bound.map_or("unlimited".into(), |bound| bound.to_string()));
        let message = format!("It was {}, and is now {}.", texts.old, texts.new);
        changes.add(format!("{section}.{key}"), widens, message);
    }
}

/// Records which built-in tools the agent gains and loses.
fn compare_offered_tools(policies: OldAndNew<&Policy>, changes: &mut PolicyChanges) {
    let tools: OldAndNew<BTreeSet<String>> = policies
        .map(|policy| policy.access.tools.iter().map(|tool| tool.name().to_owned()).collect());
    let gained = code_span_list(tools.new.difference(&tools.old));
    if !gained.is_empty() {
        changes.add_widening("access.tools", format!("The agent gains {gained}."));
    }
    let lost = code_span_list(tools.old.difference(&tools.new));
    if !lost.is_empty() {
        changes.add_not_widening("access.tools", format!("The agent loses {lost}."));
    }
}

/// Records which SQL functions the new policy newly allows, and which it newly denies.
fn compare_denied_functions(policies: OldAndNew<&Policy>, changes: &mut PolicyChanges) {
    let subject = "access.deny_functions";
    let denied = policies.map(|policy| lowercase_set(&policy.access.deny_functions));
    let newly_allowed = code_span_list(denied.old.difference(&denied.new));
    if !newly_allowed.is_empty() {
        changes.add_widening(subject, format!("The agent may now call {newly_allowed}."));
    }
    let newly_denied = code_span_list(denied.new.difference(&denied.old));
    if !newly_denied.is_empty() {
        changes.add_not_widening(subject, format!("The agent may no longer call {newly_denied}."));
    }
}

/// Returns every key that is in either of two maps, once and in order.
fn keys_of_either<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> BTreeSet<&'a String> {
    old.keys().chain(new.keys()).collect()
}

/// Records the changes in a policy's variables, or in a named query's parameters. Adding or removing
/// one widens nothing by itself, since the SQL that uses it has changed too and is judged apart.
fn compare_parameters(
    section: &str,
    old_parameters: &BTreeMap<String, ParameterDeclaration>,
    new_parameters: &BTreeMap<String, ParameterDeclaration>,
    changes: &mut PolicyChanges,
) {
    for name in keys_of_either(old_parameters, new_parameters) {
        let subject = format!("{section}.{name}");
        match (old_parameters.get(name), new_parameters.get(name)) {
            (None, Some(new)) => {
                let message = format!("It is added, {}.", describe_parameter(new));
                changes.add_not_widening(subject, message);
            }
            (Some(_), None) => changes.add_not_widening(subject, "It is removed."),
            (Some(old), Some(new)) if old.kind != new.kind || old.default != new.default => {
                let widens = old.kind != new.kind || new.default.is_some();
                let texts = OldAndNew { old, new }.map(describe_parameter);
                let message = format!("It was {}, and is now {}.", texts.old, texts.new);
                changes.add(subject, widens, message);
            }
            _ => {}
        }
    }
}

/// Describes a parameter's type and default, as in `of type "integer", with no default`.
fn describe_parameter(parameter: &ParameterDeclaration) -> String {
    let default = match &parameter.default {
        Some(value) => format!("the default {}", code_span(&value.to_string())),
        None => "no default".into(),
    };
    format!("of type {}, with {default}", json!(parameter.kind))
}

/// Records the changes in the policy's named queries, each of which the agent is offered as a tool.
fn compare_named_queries(policies: OldAndNew<&Policy>, changes: &mut PolicyChanges) {
    let queries = policies.map(|policy| &policy.queries);
    for name in keys_of_either(queries.old, queries.new) {
        let subject = format!("queries.{name}");
        let Some(new) = queries.new.get(name) else {
            let uncovers_exports =
                name == Tool::ExportQuery.name() && policies.new.offers_tool(Tool::ExportQuery);
            if uncovers_exports {
                changes.add_widening(
                    subject,
                    "The built-in tool, which writes files, takes its place.",
                );
            } else {
                changes.add_not_widening(subject, "The agent loses this tool.");
            }
            continue;
        };
        let new_sql = sql_code_span(&new.sql);
        let Some(old) = queries.old.get(name) else {
            changes.add_widening(subject, format!("The agent gains this tool: {new_sql}."));
            continue;
        };
        if !is_same_sql(&old.sql, &new.sql) {
            let old_sql = sql_code_span(&old.sql);
            changes.add_widening(&subject, format!("It was {old_sql}, and is now {new_sql}."));
        }
        compare_parameters(&format!("{subject}.params"), &old.params, &new.params, changes);
    }
}

/// Records the changes in the policy's `[[tests]]`. A test shows the agent nothing, but removing or
/// editing one counts as widening, since tests are what stops a later change from showing more.
fn compare_policy_tests(policies: OldAndNew<&Policy>, changes: &mut PolicyChanges) {
    let tests = policies.map(|policy| &policy.tests);
    for old in tests.old {
        let subject = format!("tests.{}", old.name);
        let name_is_kept = tests.new.iter().any(|new| new.name == old.name);
        let check_is_kept = tests.new.iter().any(|new| {
            is_same_sql(&new.sql, &old.sql) && new.rows == old.rows && new.error == old.error
        });
        if check_is_kept && name_is_kept {
            continue;
        }
        if check_is_kept {
            changes.add_not_widening(subject, "The test goes on under another name.");
        } else if name_is_kept {
            changes.add_widening(subject, "The test has another query or expects something else.");
        } else {
            changes.add_widening(subject, "The test is removed.");
        }
    }
    for new in tests.new {
        if !tests.old.iter().any(|old| old.name == new.name) {
            changes.add_not_widening(format!("tests.{}", new.name), "The test is added.");
        }
    }
}

/// Records the changes in `review.accept`, which lists the warnings of `policy check` that the
/// policy's author accepts. A new acceptance counts as widening, since the check then catches less.
fn compare_accepted_findings(policies: OldAndNew<&Policy>, changes: &mut PolicyChanges) {
    let reasons = policies.map(|policy| &policy.review.accept);
    for finding in keys_of_either(reasons.old, reasons.new) {
        let subject = format!("review.accept.{finding}");
        match (reasons.old.get(finding), reasons.new.get(finding)) {
            (None, Some(reason)) => {
                let message = format!("This finding is now accepted: {}.", code_span(reason));
                changes.add_widening(subject, message);
            }
            (Some(_), None) => {
                changes.add_not_widening(subject, "This finding is no longer accepted.");
            }
            (Some(old), Some(new)) if old != new => {
                changes.add_not_widening(subject, format!("The reason is now {}.", code_span(new)));
            }
            _ => {}
        }
    }
}
