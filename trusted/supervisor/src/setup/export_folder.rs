//! Chooses the export folder, and refuses one that is near a file which must never be created.

use std::{
    fs,
    path::{Path, PathBuf},
};

use shop_sql_config::{Policy, PolicyFile, path_variables::PathTemplate};

use super::{
    file_conflicts::{RequestedPath, refuse_overriding_policy_path},
    policy_file::resolve_policy_path,
};
use crate::{database::ServedDatabase, error::StartError, paths};

/// Chooses the export folder: the policy's, or without a policy file that of `--export-dir`. The
/// path is absolute, and has its symlinks resolved if the folder exists.
pub fn choose_export_folder(
    flag_path: Option<&Path>,
    policy: &Policy,
    policy_file: &PolicyFile,
) -> Result<Option<PathBuf>, StartError> {
    let mut flag_folder = None;
    if let Some(path) = flag_path {
        flag_folder = Some(real_folder(paths::absolute_path(path, None)?)?);
    }
    let Some(policy_path) = &policy.exports.path else {
        if flag_folder.is_some() && policy_file.path.is_some() {
            return Err(StartError::Message(
                "--export-dir would turn on exports, which the policy does not. A reviewed policy \
                 is never overridden: leave out --export-dir, or set exports.path in the policy."
                    .into(),
            ));
        }
        return Ok(flag_folder);
    };
    let folder = real_folder(resolve_policy_path(policy_file, &["exports", "path"], policy_path)?)?;
    if let Some(path) = flag_folder {
        let requested = RequestedPath { flag_or_variable: "--export-dir", path };
        refuse_overriding_policy_path("export folder", &folder, &[requested])?;
    }
    Ok(Some(folder))
}

/// Resolves the symlinks in a folder's path, if the folder exists. Fails if the path is not UTF-8,
/// since a reply could not name a file in it.
fn real_folder(path: PathBuf) -> Result<PathBuf, String> {
    let folder = fs::canonicalize(&path).unwrap_or(path);
    if folder.to_str().is_none() {
        return Err(format!("the export folder's path {} is not UTF-8.", folder.display()));
    }
    Ok(folder)
}

/// Fails if the export folder is, or holds, the folder of a database or of one of `other_files`.
/// The supervisor may create files anywhere under it, and a new `-journal` would change a database.
pub fn refuse_export_folder_near_files(
    folder: &Path,
    databases: &[Option<ServedDatabase>],
    templates: &[PathTemplate],
    other_files: &[(&str, Option<&Path>)],
) -> Result<(), String> {
    let refusal = |what: &str, path: &Path| {
        Err(format!(
            "the export folder {} is or holds the folder of {what} {}. Give exports a folder of \
             their own.",
            folder.display(),
            path.display()
        ))
    };
    for database in databases.iter().flatten() {
        if paths::folder_holds(folder, &database.configured_path) {
            return refusal("the database", &database.configured_path);
        }
    }
    for template in templates {
        if paths::folder_holds(folder, &template.fixed_folder) || template.can_lead_through(folder)
        {
            return refusal("a tenant's database under", &template.fixed_folder);
        }
    }
    for &(file_use, path) in other_files {
        let Some(path) = path else { continue };
        if paths::folder_holds(folder, path) {
            return refusal(file_use, path);
        }
    }
    Ok(())
}
