//! Every key of a policy that is not about one table, as it is in force.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path, PathBuf},
};

use serde_json::{Value, json};
use shop_sql_config::{
    Access, Audit, Config, Database, Hiding, LandlockNeed, Parameter, Policy, Sandbox, Secrets,
    TableAccess, lookup,
};

use super::{
    change::{Changes, code, sql},
    condition::is_same_sql,
};

pub fn compare(old_config: &Config, new_config: &Config, changes: &mut Changes) {
    let old = &old_config.policy;
    // Every field is named, so that a new key does not compile until it is compared.
    let Policy {
        version,
        database: Database { path: database, description: _ },
        limits,
        sandbox: Sandbox { landlock },
        access: Access { tables: _, tools, deny_functions, hiding },
        audit: Audit { path: audit_log, key_file: audit_key },
        sealed,
        secrets: Secrets { key_file },
        variables,
        definitions,
        queries: _,
        tests: _,
        review: _,
        tables: _,
        views: _,
        databases: _,
        attached_as: _,
        withholds_elsewhere: _,
    } = &new_config.policy;
    let new = &new_config.policy;

    let mut choice = |subject: &str, old: Value, new: Value, widens: bool, effect: &str| {
        if old != new {
            changes.add(
                subject,
                widens,
                format!("It was {old}, and is now {new}.{}", if widens { effect } else { "" }),
            );
        }
    };
    choice("version", json!(old.version), json!(version), false, "");
    let (access_before, access) = (old.table_access(), new.table_access());
    let effect = match access {
        TableAccess::All => " Every table is visible, also one that is added later.",
        _ => " A table is visible if a rule, a view or a named query reads it.",
    };
    let widens = access == TableAccess::All || access_before == TableAccess::Listed;
    choice("access.tables", json!(access_before), json!(access), widens, effect);
    let is_exposed = *hiding == Hiding::Live && old.restricts_data();
    choice(
        "access.hiding",
        json!(old.access.hiding),
        json!(hiding),
        is_exposed,
        " The agent's SQL runs on the file that holds the withheld data.",
    );
    choice(
        "sandbox.landlock",
        json!(old.sandbox.landlock),
        json!(landlock),
        *landlock == LandlockNeed::BestEffort,
        " The server may run without Landlock.",
    );
    numbers("limits", &json!(old.limits), &json!(limits), changes);
    numbers("sealed", &json!(old.sealed), &json!(sealed), changes);

    let [had, has] = [&old.access.tools, tools]
        .map(|tools| tools.iter().map(|tool| tool.name().to_owned()).collect());
    members("access.tools", (&has, &had), true, "The agent gains", changes);
    members("access.tools", (&had, &has), false, "The agent loses", changes);
    let [had, has] = [&old.access.deny_functions, deny_functions]
        .map(|names| names.iter().map(|name| name.to_ascii_lowercase()).collect());
    members("access.deny_functions", (&had, &has), true, "The agent may now call", changes);
    members("access.deny_functions", (&has, &had), false, "The agent may no longer call", changes);

    for (subject, old, new, removal_widens) in [
        ("database.path", &old.database.path, database, true),
        ("audit.path", &old.audit.path, audit_log, true),
        ("audit.key_file", &old.audit.key_file, audit_key, true),
        ("secrets.key_file", &old.secrets.key_file, key_file, false),
    ] {
        let shown = |path: &PathBuf| code(&path.to_string_lossy());
        match (old, new) {
            (None, Some(new)) => {
                // It takes the place of what the command line chose, and a device keeps no record.
                let is_no_file = ["/dev", "/proc"]
                    .iter()
                    .any(|folder| resolved(new_config, new).starts_with(folder));
                changes.add(
                    subject,
                    is_no_file || subject == "database.path",
                    format!("It is now set, to {}.", shown(new)),
                );
            }
            (Some(old), None) => changes.add(
                subject,
                removal_widens,
                format!("It was {}, and is removed.", shown(old)),
            ),
            (Some(old), Some(new)) if !is_same_path([old_config, new_config], old, new) => {
                changes.add(
                    subject,
                    true,
                    format!("It was {}, and is now {}.", shown(old), shown(new)),
                );
            }
            _ => {}
        }
    }
    databases([old_config, new_config], changes);
    parameters("variables", &old.variables, variables, changes);
    for (name, ..) in paired(&old.definitions, definitions).filter(|(_, old, new)| old != new) {
        changes.add(
            format!("definitions.{name}"),
            false,
            "The agent is told something else of this word.",
        );
    }
    queries(old, new, changes);
    safeguards(old, new, changes);
    if old.restricts_data()
        && !new.restricts_data()
        && !changes.0.iter().any(|change| change.widens)
    {
        changes.add(
            "tables",
            true,
            "Nothing is withheld any more, so SQLite's own tables and shadow tables can be read.",
        );
    }
}

fn databases(configs: [&Config; 2], changes: &mut Changes) {
    let [old, new] = configs.map(|config| &config.policy.databases);
    let shown = |path: &Path| code(&path.to_string_lossy());
    for (name, database) in new {
        let message = match lookup(old, name) {
            None => format!(
                "The agent gains the database {}. `policy explain` lists what it shows.",
                shown(&database.path)
            ),
            Some(before) if !is_same_path(configs, &before.path, &database.path) => {
                format!("It was {}, and is now {}.", shown(&before.path), shown(&database.path))
            }
            Some(_) => continue,
        };
        changes.add(format!("databases.{name}"), true, message);
    }
    for name in old.keys().filter(|name| lookup(new, name).is_none()) {
        changes.add(format!("databases.{name}"), false, "The agent loses this database.");
    }
}

/// The old policy is often a copy, so its paths may have meant the new one's folder or its own.
fn is_same_path(configs: [&Config; 2], old: &Path, new: &Path) -> bool {
    configs.iter().any(|base| resolved(base, old) == resolved(configs[1], new))
}

/// By the text alone, since the front cannot look at a file.
fn resolved(config: &Config, path: &Path) -> PathBuf {
    let folder = config.policy_file.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    let mut resolved = PathBuf::new();
    for part in folder.join(path).components() {
        match part {
            Component::ParentDir if resolved.pop() || resolved.has_root() => {}
            _ => resolved.push(part),
        }
    }
    resolved
}

/// Each is an upper bound, and one that is absent bounds nothing.
fn numbers(section: &str, old: &Value, new: &Value, changes: &mut Changes) {
    let keys: BTreeSet<&String> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|all| all.keys()).collect();
    for key in keys {
        let [old, new] = [old, new].map(|all| all[key].as_u64());
        let words =
            |bound: Option<u64>| bound.map_or("unlimited".into(), |bound| bound.to_string());
        if old != new {
            let widens = new.unwrap_or(u64::MAX) > old.unwrap_or(u64::MAX);
            changes.add(
                format!("{section}.{key}"),
                widens,
                format!("It was {}, and is now {}.", words(old), words(new)),
            );
        }
    }
}

fn members(
    subject: &str,
    (these, without): (&BTreeSet<String>, &BTreeSet<String>),
    widens: bool,
    words: &str,
    changes: &mut Changes,
) {
    let names: Vec<String> = these.difference(without).map(|name| code(name)).collect();
    if !names.is_empty() {
        changes.add(subject, widens, format!("{words} {}.", names.join(", ")));
    }
}

/// Every name of either map, with its old and new entry.
fn paired<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, Option<&'a T>, Option<&'a T>)> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    names.into_iter().map(|name| (name, old.get(name), new.get(name)))
}

/// One that comes or goes widens nothing by itself: the SQL that uses it has changed too.
fn parameters(
    section: &str,
    old: &BTreeMap<String, Parameter>,
    new: &BTreeMap<String, Parameter>,
    changes: &mut Changes,
) {
    let words = |parameter: &Parameter| {
        let default = parameter.default.as_ref().map_or("no default".into(), |value| {
            format!("the default {}", code(&value.to_string()))
        });
        format!("of type {}, with {default}", json!(parameter.kind))
    };
    for (name, old, new) in paired(old, new) {
        let (widens, message) = match (old, new) {
            (None, Some(new)) => (false, format!("It is added, {}.", words(new))),
            (Some(_), None) => (false, "It is removed.".into()),
            (Some(old), Some(new)) if (old.kind, &old.default) != (new.kind, &new.default) => (
                old.kind != new.kind || new.default.is_some(),
                format!("It was {}, and is now {}.", words(old), words(new)),
            ),
            _ => continue,
        };
        changes.add(format!("{section}.{name}"), widens, message);
    }
}

fn queries(old: &Policy, new: &Policy, changes: &mut Changes) {
    for (name, old, new) in paired(&old.queries, &new.queries) {
        let subject = format!("queries.{name}");
        match (old, new) {
            (Some(old), Some(new)) => {
                if !is_same_sql(&old.sql, &new.sql) {
                    changes.add(
                        &subject,
                        true,
                        format!("It was {}, and is now {}.", sql(&old.sql), sql(&new.sql)),
                    );
                }
                parameters(&format!("{subject}.params"), &old.params, &new.params, changes);
            }
            (_, Some(new)) => {
                changes.add(subject, true, format!("The agent gains this tool: {}.", sql(&new.sql)))
            }
            _ => changes.add(subject, false, "The agent loses this tool."),
        }
    }
}

/// These show the agent nothing, but they are what stops a later change from doing so.
fn safeguards(old: &Policy, new: &Policy, changes: &mut Changes) {
    for test in &old.tests {
        let is_kept = new.tests.iter().any(|new| {
            is_same_sql(&new.sql, &test.sql) && (&new.rows, &new.error) == (&test.rows, &test.error)
        });
        let subject = format!("tests.{}", test.name);
        match (is_kept, new.tests.iter().any(|new| new.name == test.name)) {
            (true, true) => {}
            (true, false) => changes.add(subject, false, "The test goes on under another name."),
            (false, true) => {
                changes.add(subject, true, "The test has another query or expects something else.")
            }
            (false, false) => changes.add(subject, true, "The test is removed."),
        }
    }
    for test in new.tests.iter().filter(|test| !old.tests.iter().any(|old| old.name == test.name)) {
        changes.add(format!("tests.{}", test.name), false, "The test is added.");
    }
    for (finding, old, new) in paired(&old.review.accept, &new.review.accept) {
        let subject = format!("review.accept.{finding}");
        match (old, new) {
            (None, Some(reason)) => changes.add(
                subject,
                true,
                format!("This finding is now accepted: {}.", code(reason)),
            ),
            (Some(_), None) => changes.add(subject, false, "This finding is no longer accepted."),
            (_, Some(reason)) if old != new => {
                changes.add(subject, false, format!("The reason is now {}.", code(reason)))
            }
            _ => {}
        }
    }
}
