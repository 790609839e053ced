//! Refuses to start when the configured paths contradict each other, or one file has two uses.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use crate::{
    database::ServedDatabase,
    paths::{self, PathIdentity},
};

/// A path that was given outside the policy: by a command-line flag or an environment variable.
pub struct RequestedPath {
    /// The name of the flag or of the environment variable that gave the path, such as `--db`.
    pub flag_or_variable: &'static str,
    /// The path that the flag or the variable gave, made absolute.
    pub path: PathBuf,
}

/// Fails if a flag or an environment variable names another file than the policy does, because a
/// reviewed policy is never overridden. `file_use` says what the file is for, such as "database".
pub fn refuse_overriding_policy_path(
    file_use: &str,
    policy_path: &Path,
    requested_paths: &[RequestedPath],
) -> Result<(), String> {
    for RequestedPath { flag_or_variable, path } in requested_paths {
        if paths::resolve_symlinks(path) != paths::resolve_symlinks(policy_path) {
            return Err(format!(
                "{flag_or_variable} names {}, but the policy's {file_use} is {}. A reviewed policy \
                 is never overridden: leave out {flag_or_variable}, or change the policy.",
                path.display(),
                policy_path.display()
            ));
        }
    }
    Ok(())
}

/// Fails if the working directory has a `shop.db` that is not the default database. The user would
/// take the default database's answers for those of their own file. `default_path` is `None` if the
/// default is the built-in sample.
pub fn refuse_ignoring_local_database(default_path: Option<&Path>) -> Result<(), String> {
    let Ok(local_path) = paths::absolute_path(paths::DEFAULT_DATABASE_FILE_NAME.as_ref(), None)
    else {
        return Ok(());
    };
    let is_the_default = default_path.is_some_and(|default_path| {
        paths::path_identities(default_path).first() == paths::path_identities(&local_path).first()
    });
    if is_the_default || !local_path.is_file() {
        return Ok(());
    }
    let default_name = match default_path {
        Some(path) => path.display().to_string(),
        None => "the built-in sample".into(),
    };
    Err(format!(
        "no database is configured, and the default is {default_name}, not {} in the working \
         directory. Choose one with --db PATH.",
        local_path.display()
    ))
}

/// Fails if one file is configured for two uses, such as both a database's file and the audit log.
/// Each of `other_files` is a use in words, with the path that is configured for that use, if any.
pub fn refuse_file_with_two_uses(
    databases: &[Option<ServedDatabase>],
    other_files: &[(&str, Option<&Path>)],
) -> Result<(), String> {
    let mut uses: HashMap<PathIdentity, &str> = HashMap::new();
    for identity in distinct_database_files(databases)? {
        uses.insert(identity, "the database or a side file of it");
    }
    for &(file_use, path) in other_files {
        let Some(path) = path else { continue };
        for identity in paths::path_identities(path) {
            if let Some(earlier_use) = uses.get(&identity) {
                return Err(format!(
                    "{file_use} {} is {earlier_use}. Choose another file.",
                    path.display()
                ));
            }
            uses.insert(identity, file_use);
        }
    }
    Ok(())
}

/// Lists the identities of all databases' files. Fails if two databases have a file in common.
fn distinct_database_files(
    databases: &[Option<ServedDatabase>],
) -> Result<Vec<PathIdentity>, String> {
    let mut database_by_file: HashMap<PathIdentity, &Path> = HashMap::new();
    for database in databases.iter().flatten() {
        let identities: Vec<PathIdentity> =
            database.file_paths().flat_map(paths::path_identities).collect();
        for identity in &identities {
            if let Some(other_database) = database_by_file.get(identity) {
                return Err(format!(
                    "{} and {} are one file, or one is a side file of the other. Serve each file \
                     under one name.",
                    other_database.display(),
                    database.configured_path.display()
                ));
            }
        }
        for identity in identities {
            database_by_file.insert(identity, &database.configured_path);
        }
    }
    Ok(database_by_file.into_keys().collect())
}
