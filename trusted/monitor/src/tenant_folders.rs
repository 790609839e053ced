//! Finds the tenants' files that their folder does not protect.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use shop_sql_config::path_variables::PathTemplate;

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
