//! Compares the files that two policies name: the databases, the audit log, the keys and the export
//! folder.

use std::path::{Component, Path, PathBuf};

use shop_sql_config::{ServerConfig, get_ignoring_case, path_variables::variables_in_path};

use crate::{change::PolicyChanges, markdown::code_span, old_and_new::OldAndNew};

/// A policy key whose value is the path of a file.
#[derive(Clone, Copy, PartialEq)]
pub enum PathSetting {
    /// The key `database.path`, which names the main database.
    MainDatabase,
    /// The key `audit.path`, which names the audit log.
    AuditLog,
    /// The key `audit.key_file`, which names the file with the audit log's secret key.
    AuditKeyFile,
    /// The key `secrets.key_file`, which names the file with the secret key for pseudonyms.
    PseudonymKeyFile,
    /// The key `exports.path`, which names the folder for exports and so turns them on.
    ExportFolder,
}

impl PathSetting {
    /// Returns the setting's key as a policy file spells it.
    fn policy_key(self) -> &'static str {
        match self {
            Self::MainDatabase => "database.path",
            Self::AuditLog => "audit.path",
            Self::AuditKeyFile => "audit.key_file",
            Self::PseudonymKeyFile => "secrets.key_file",
            Self::ExportFolder => "exports.path",
        }
    }
}

/// Records a change if a setting that names a file is added, is removed or names another file.
pub fn compare_path_setting(
    setting: PathSetting,
    paths: OldAndNew<&Option<PathBuf>>,
    configs: OldAndNew<&ServerConfig>,
    changes: &mut PolicyChanges,
) {
    let subject = setting.policy_key();
    match (paths.old, paths.new) {
        (None, Some(new)) if setting == PathSetting::ExportFolder => {
            let folder = path_code_span(new);
            let message =
                format!("Exports are on: the agent can write whole results to files in {folder}.");
            changes.add_widening(subject, message);
        }
        (None, Some(new)) => {
            // A newly named database takes the place of the one that the command line chose, and a
            // device such as `/dev/null` keeps no record.
            let resolved = resolve_lexically(configs.new, new);
            let is_device = resolved.starts_with("/dev") || resolved.starts_with("/proc");
            let widens = is_device || setting == PathSetting::MainDatabase;
            changes.add(subject, widens, format!("It is now set, to {}.", path_code_span(new)));
        }
        (Some(old), None) => {
            let widens =
                !matches!(setting, PathSetting::PseudonymKeyFile | PathSetting::ExportFolder);
            let message = format!("It was {}, and is removed.", path_code_span(old));
            changes.add(subject, widens, message);
        }
        (Some(old), Some(new)) if setting == PathSetting::MainDatabase => {
            report_if_other_database(subject, old, new, configs, changes)
        }
        (Some(old), Some(new)) => report_if_other_file(subject, old, new, configs, changes),
        (None, None) => {}
    }
}

/// Records a change for each attached database that is added, is removed or becomes another file.
pub fn compare_attached_databases(configs: OldAndNew<&ServerConfig>, changes: &mut PolicyChanges) {
    let databases = configs.map(|config| &config.policy.databases);
    for (name, new) in databases.new {
        let subject = format!("databases.{name}");
        if let Some(old) = get_ignoring_case(databases.old, name) {
            report_if_other_database(&subject, &old.path, &new.path, configs, changes);
        } else {
            let path = path_code_span(&new.path);
            let message = format!(
                "The agent gains the database {path}. `policy explain` lists what it shows."
            );
            changes.add_widening(subject, message);
        }
    }
    for name in databases.old.keys() {
        if get_ignoring_case(databases.new, name).is_none() {
            changes.add_not_widening(format!("databases.{name}"), "The agent loses this database.");
        }
    }
}

/// Records a widening change unless a database's old and new path lead to the same file for every
/// value of the variables. Braces hold a variable only if the policy declares it, so the same text
/// can mean other files.
fn report_if_other_database(
    subject: &str,
    old_path: &Path,
    new_path: &Path,
    configs: OldAndNew<&ServerConfig>,
    changes: &mut PolicyChanges,
) {
    let old_variables = variables_in_path(&configs.old.policy, old_path);
    let new_variables = variables_in_path(&configs.new.policy, new_path);
    let lost = old_variables.iter().find(|variable| !new_variables.contains(variable));
    let gained = new_variables.iter().find(|variable| !old_variables.contains(variable));
    let effect = match (lost, gained) {
        (Some(variable), _) => format!("All values of {} now share a file.", code_span(variable)),
        (None, Some(variable)) => format!("Each value of {} now has a file.", code_span(variable)),
        (None, None) => return report_if_other_file(subject, old_path, new_path, configs, changes),
    };
    let old_path = path_code_span(old_path);
    let new_path = path_code_span(new_path);
    changes.add_widening(subject, format!("It was {old_path}, and is now {new_path}. {effect}"));
}

/// Records a widening change unless the old and the new path lead to the same file.
///
/// The old policy is often a copy that is kept elsewhere. So a relative path in it is tried both
/// from its own folder and from the new policy's folder.
fn report_if_other_file(
    subject: &str,
    old_path: &Path,
    new_path: &Path,
    configs: OldAndNew<&ServerConfig>,
    changes: &mut PolicyChanges,
) {
    let new_file = resolve_lexically(configs.new, new_path);
    let is_same_file = resolve_lexically(configs.old, old_path) == new_file
        || resolve_lexically(configs.new, old_path) == new_file;
    if !is_same_file {
        let message = format!(
            "It was {}, and is now {}.",
            path_code_span(old_path),
            path_code_span(new_path)
        );
        changes.add_widening(subject, message);
    }
}

/// Joins `path` to the folder of the policy file, and removes each `..` with the name before it.
/// Symbolic links are not followed, since the process that runs this cannot look at any file.
fn resolve_lexically(config: &ServerConfig, path: &Path) -> PathBuf {
    let policy_path = config.policy_file.path.as_deref();
    let policy_folder = policy_path.and_then(Path::parent).unwrap_or(Path::new(""));
    let mut resolved = PathBuf::new();
    for component in policy_folder.join(path).components() {
        if component == Component::ParentDir {
            let had_parent = resolved.pop();
            if had_parent || resolved.has_root() {
                continue;
            }
        }
        resolved.push(component);
    }
    resolved
}

/// Wraps a file's path in a Markdown code span.
fn path_code_span(path: &Path) -> String {
    code_span(&path.to_string_lossy())
}
