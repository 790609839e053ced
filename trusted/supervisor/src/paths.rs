//! From paths as people type them to the files that they mean.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
};

pub const DEFAULT_DATABASE: &str = "shop.db";
/// The kernel's own limit.
const MAX_SYMLINKS: usize = 40;

/// The executable's folder or, for `CHECKOUT/target/PROFILE/`, the checkout: whichever holds a `shop.db`.
pub fn project_root() -> Option<PathBuf> {
    let executable = env::current_exe().ok()?;
    let folder = executable.parent()?;
    let checkout =
        folder.parent().filter(|target| target.ends_with("target")).and_then(Path::parent);
    [Some(folder), checkout]
        .into_iter()
        .flatten()
        .find(|root| root.join(DEFAULT_DATABASE).is_file())
        .map(Path::to_owned)
}

/// Expands `~/`, and resolves a relative path against `base` or else the working directory.
pub fn absolute(path: &Path, base: Option<&Path>) -> Result<PathBuf, String> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => match env::var_os("HOME").filter(|home| !home.is_empty()) {
            Some(home) => Path::new(&home).join(rest),
            None => {
                return Err(format!(
                    "{} starts with ~, but HOME is not set. Give the full path.",
                    path.display()
                ));
            }
        },
        Err(_) => base.unwrap_or(Path::new("")).join(path),
    };
    path::absolute(&path).map_err(|cause| format!("cannot resolve {}: {cause}", path.display()))
}

/// Where `path` leads through symlinks, even if no file is there yet. Unchanged if the folder is missing too.
pub fn real(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path = path.with_file_name("").join(target);
    }
    match (path.parent().map(fs::canonicalize), path.file_name()) {
        (Some(Ok(folder)), Some(name)) => folder.join(name),
        _ => path,
    }
}

/// A file's device and inode, or its folder's and its name there.
pub type Identity = ((u64, u64), Option<OsString>);

/// Two paths share one if they are the same file: through symlinks, hard links or a second mount, and
/// also before it exists.
pub fn identities(path: &Path) -> Vec<Identity> {
    let id = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let real = real(path);
    let place = real
        .parent()
        .and_then(id)
        .zip(real.file_name())
        .map(|(folder, name)| (folder, Some(name.into())));
    id(path).map(|file| (file, None)).into_iter().chain(place).collect()
}
