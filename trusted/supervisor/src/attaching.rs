//! Adds the databases of `--attach` to a policy that allows it.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use shop_sql_config::{
    AttachedDatabase, MAX_ATTACHED, Policy, lookup, validation::mistake_in_database_name,
};

use crate::paths;

/// The name and the absolute path in `[NAME=]PATH`. An `=` after a `/` belongs to the path.
pub fn name_and_path(flag: &OsString) -> Result<(String, PathBuf), String> {
    let bytes = flag.as_bytes();
    let first = bytes.iter().position(|byte| b"=/".contains(byte));
    let (name, path) = match first.filter(|&at| bytes[at] == b'=') {
        Some(at) => {
            (OsStr::from_bytes(&bytes[..at]), Path::new(OsStr::from_bytes(&bytes[at + 1..])))
        }
        None => (Path::new(flag).file_stem().unwrap_or(flag), Path::new(flag)),
    };
    if path.as_os_str().is_empty() {
        return Err("--attach needs a path: write --attach PATH or --attach NAME=PATH.".into());
    }
    Ok((name.to_string_lossy().into_owned(), paths::absolute(path, None)?))
}

pub fn add(policy: &mut Policy, requested: Vec<(String, PathBuf)>) -> Result<(), String> {
    let is_reviewed =
        policy.database.path.is_some() || !policy.databases.is_empty() || policy.restricts_data();
    if is_reviewed && !requested.is_empty() {
        return Err(
            "the policy names a database or withholds data, and --attach would widen it. Add the \
                    database to the policy as [databases.NAME], with its path."
                .into(),
        );
    }
    if requested.len() > MAX_ATTACHED {
        return Err(format!(
            "at most {MAX_ATTACHED} databases can be attached. Serve the rest from another server."
        ));
    }
    for (name, path) in requested {
        let is_taken = lookup(&policy.databases, &name).is_some();
        if let Some(mistake) = mistake_in_database_name(&name).or(is_taken.then_some("is taken")) {
            return Err(format!(
                "the name \"{name}\" {mistake}. Choose another with --attach NAME={}.",
                path.display()
            ));
        }
        policy
            .databases
            .insert(name, AttachedDatabase { path, description: None, tables: Default::default() });
    }
    Ok(())
}
