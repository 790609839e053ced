//! Finds the ways in which a Unix user could reach the tenants' files of a path with a variable.
//!
//! Tenants' files come and go without a reload, and nobody knows the mode of the next one. So the
//! check is on the folder that holds them all: a user who cannot enter it cannot reach any of them,
//! except through a hard link from elsewhere.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use shop_sql_config::path_variables::PathTemplate;

use crate::{
    accounts::UnixAccount,
    file_access::{user_can_enter, user_can_write},
};

/// Returns a sentence if `user` could enter or replace the folder that holds a template's files, or
/// if that folder cannot be examined.
pub fn find_way_into_folder(user: &UnixAccount, template: &PathTemplate) -> Option<String> {
    let folder = &template.fixed_folder;
    let words = if !folder.is_dir() {
        "may have a way to a folder that is missing, or that this user cannot examine:"
    } else if user_can_write(user, folder) {
        "could write or replace the tenants' files in"
    } else if user_can_enter(user, folder) {
        "could read tenants' files, now or later, by entering"
    } else {
        return None;
    };
    Some(format!("{} {words} {}.", user.name, folder.display()))
}

/// Lists the existing files of a template that have a second hard link.
pub fn hard_linked_files(template: &PathTemplate) -> Vec<PathBuf> {
    let mut paths = vec![template.fixed_folder.clone()];
    for part in &template.parts {
        let mut next_paths = Vec::new();
        for folder in &paths {
            let Ok(entries) = fs::read_dir(folder) else { continue };
            for entry in entries.flatten() {
                if part.can_be(&entry.file_name().to_string_lossy()) {
                    next_paths.push(entry.path());
                }
            }
        }
        paths = next_paths;
    }
    paths.retain(|path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.nlink() > 1));
    paths
}
