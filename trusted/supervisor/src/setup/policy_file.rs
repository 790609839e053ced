//! Parses the policy file at the start, and resolves the paths that it holds.

use std::path::{Path, PathBuf};

use shop_sql_config::{Policy, PolicyError, PolicyFile, PolicyProblem};

use crate::{error::StartError, paths};

/// Parses a policy file. The error keeps the file, so that a confined process can name its lines.
pub fn parse_policy_file(file: &PolicyFile) -> Result<Policy, StartError> {
    file.parse().map_err(|error| StartError::BadPolicy(file.clone(), error))
}

/// Makes absolute a path that a policy states under `key`. A relative path is taken from the policy
/// file's folder.
pub fn resolve_policy_path(
    file: &PolicyFile,
    key: &[&str],
    path: &Path,
) -> Result<PathBuf, StartError> {
    let policy_folder = file.path.as_deref().and_then(Path::parent);
    paths::absolute_path(path, policy_folder).map_err(|cause| {
        StartError::BadPolicy(file.clone(), PolicyError::AtKey(PolicyProblem::new(key, cause)))
    })
}
