//! Resolves paths as people type them, and tells whether two paths name the same file.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
};

use shop_sql_ipc::supervision::FileId;

/// The name of the database file that is served when none is configured.
pub const DEFAULT_DATABASE_FILE_NAME: &str = "shop.db";
/// The most symlinks that are followed to resolve one path. The kernel has the same limit.
const MAX_SYMLINKS_FOLLOWED: usize = 40;

/// Finds the folder that holds the default database, `shop.db`. That is the executable's own folder
/// or, for an executable in `CHECKOUT/target/PROFILE/`, the checkout. Returns `None` if neither
/// holds such a file.
pub fn find_default_database_folder() -> Option<PathBuf> {
    let executable = env::current_exe().ok()?;
    let executable_folder = executable.parent()?;
    if executable_folder.join(DEFAULT_DATABASE_FILE_NAME).is_file() {
        return Some(executable_folder.to_owned());
    }
    let target_folder = executable_folder.parent()?;
    let checkout = target_folder.parent()?;
    if target_folder.ends_with("target") && checkout.join(DEFAULT_DATABASE_FILE_NAME).is_file() {
        return Some(checkout.to_owned());
    }
    None
}

/// Makes a path absolute. A leading `~/` becomes the home folder. A relative path is taken from
/// `base`, or from the working directory if there is no `base`. Symlinks are not resolved.
pub fn absolute_path(path: &Path, base: Option<&Path>) -> Result<PathBuf, String> {
    let path = if let Ok(path_in_home) = path.strip_prefix("~") {
        let home = env::var_os("HOME").unwrap_or_default();
        if home.is_empty() {
            return Err(format!(
                "{} starts with ~, but HOME is not set. Give the full path.",
                path.display()
            ));
        }
        Path::new(&home).join(path_in_home)
    } else {
        base.unwrap_or(Path::new("")).join(path)
    };
    path::absolute(&path).map_err(|cause| format!("cannot resolve {}: {cause}", path.display()))
}

/// Resolves the symlinks in a path, even if no file exists at its end yet. If the file's folder is
/// missing too, the folder's part of the path is left as it is.
pub fn resolve_symlinks(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINKS_FOLLOWED {
        let Ok(target) = fs::read_link(&path) else { break };
        path = path.with_file_name("").join(target);
    }
    match (path.parent().map(fs::canonicalize), path.file_name()) {
        (Some(Ok(folder)), Some(name)) => folder.join(name),
        _ => path,
    }
}

/// One way to recognize the file that a path names, whatever other paths lead to it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum PathIdentity {
    /// The device and inode of a file that exists.
    ExistingFile(FileId),
    /// A name in a folder, which identifies a file even before the file exists.
    NameInFolder {
        /// The device and inode of the folder that holds the file, or will hold it.
        folder: FileId,
        /// The file's name within its folder.
        name: OsString,
    },
}

/// Lists the ways to recognize the file that `path` names. Two paths have an identity in common if
/// they name the same file: through symlinks, hard links or a second mount, and also before the
/// file exists.
pub fn path_identities(path: &Path) -> Vec<PathIdentity> {
    let mut identities = Vec::new();
    if let Some(file) = file_id_at_path(path) {
        identities.push(PathIdentity::ExistingFile(file));
    }
    let real_path = resolve_symlinks(path);
    let folder = real_path.parent().and_then(file_id_at_path);
    if let (Some(folder), Some(name)) = (folder, real_path.file_name()) {
        identities.push(PathIdentity::NameInFolder { folder, name: name.into() });
    }
    identities
}

/// Whether the absolute `path` is `folder` or lies under it at any depth, also through symlinks or a
/// second mount of the folder. A symlink under the folder counts, wherever it leads.
pub fn folder_holds(folder: &Path, path: &Path) -> bool {
    let Some(folder_id) = file_id_at_path(folder) else { return false };
    for spelling in [path, &resolve_symlinks(path)] {
        for step in spelling.ancestors() {
            if let Ok(real_step) = fs::canonicalize(step)
                && real_step.ancestors().any(|above| file_id_at_path(above) == Some(folder_id))
            {
                return true;
            }
            // In `out/../shop.db`, the folder `out` does not hold the file.
            if step.ends_with("..") {
                break;
            }
        }
    }
    false
}

/// The device and inode of the file that a path leads to, or `None` if there is no such file.
fn file_id_at_path(path: &Path) -> Option<FileId> {
    let metadata = fs::metadata(path).ok()?;
    Some(FileId { device: metadata.dev(), inode: metadata.ino() })
}
