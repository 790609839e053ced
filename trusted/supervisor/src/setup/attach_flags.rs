//! Adds the databases of `--attach` to a policy that allows that.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use shop_sql_config::{
    AttachedDatabase, MAX_ATTACHED_DATABASES, Policy, get_ignoring_case,
    path_variables::variables_in_path, validation::mistake_in_database_name,
};

use crate::paths;

/// One `--attach` flag, which asks for another database to be served beside the main one.
pub struct AttachFlag {
    /// The name by which SQL will refer to the attached database.
    pub name: String,
    /// The absolute path of the attached database's file.
    pub path: PathBuf,
}

/// Parses the value of `--attach`, which is `[NAME=]PATH`. An `=` that comes after a `/` belongs to
/// the path. Without a `NAME`, the database is named after its file, less the extension.
pub fn parse_attach_flag(value: &OsStr) -> Result<AttachFlag, String> {
    let bytes = value.as_bytes();
    let first_separator = bytes.iter().position(|&byte| byte == b'=' || byte == b'/');
    let (name, path) = match first_separator {
        Some(at) if bytes[at] == b'=' => {
            (OsStr::from_bytes(&bytes[..at]), Path::new(OsStr::from_bytes(&bytes[at + 1..])))
        }
        _ => (Path::new(value).file_stem().unwrap_or(value), Path::new(value)),
    };
    if path.as_os_str().is_empty() {
        return Err("--attach needs a path: write --attach PATH or --attach NAME=PATH.".into());
    }
    Ok(AttachFlag {
        name: name.to_string_lossy().into_owned(),
        path: paths::absolute_path(path, None)?,
    })
}

/// Adds the databases of the `--attach` flags to the policy. Fails if the policy names a database
/// or withholds data, because a flag must not widen a reviewed policy. Fails on a bad name too.
pub fn add_attached_databases(policy: &mut Policy, flags: Vec<AttachFlag>) -> Result<(), String> {
    let is_reviewed =
        policy.database.path.is_some() || !policy.databases.is_empty() || policy.restricts_data();
    if is_reviewed && !flags.is_empty() {
        let message = "the policy names a database or withholds data, and --attach would widen \
                       it. Add the database to the policy as [databases.NAME], with its path.";
        return Err(message.into());
    }
    if flags.len() > MAX_ATTACHED_DATABASES {
        return Err(format!(
            "at most {MAX_ATTACHED_DATABASES} databases can be attached. Serve the rest from another server."
        ));
    }
    for AttachFlag { name, path } in flags {
        if let Some(mistake) = mistake_in_new_database_name(policy, &name) {
            return Err(format!(
                "the name \"{name}\" {mistake}. Choose another with --attach NAME={}.",
                path.display()
            ));
        }
        if !variables_in_path(policy, &path).is_empty() {
            return Err(format!(
                "--attach {} holds a variable. Only a path in the policy may.",
                path.display()
            ));
        }
        let database = AttachedDatabase { path, description: None, tables: BTreeMap::new() };
        policy.databases.insert(name, database);
    }
    Ok(())
}

/// Says why one more database cannot be attached under this name, or returns `None` if it can.
fn mistake_in_new_database_name(policy: &Policy, name: &str) -> Option<&'static str> {
    if let Some(mistake) = mistake_in_database_name(name) {
        return Some(mistake);
    }
    if get_ignoring_case(&policy.databases, name).is_some() {
        return Some("is taken");
    }
    None
}
