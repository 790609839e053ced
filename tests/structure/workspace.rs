//! The server's crates and files.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::ROOT;

pub struct WorkspaceCrate {
    pub name: String,
    /// The crate's folder from the project's root, with a final `/`. It is empty for the binary.
    pub folder: String,
    /// The crate's `lib.rs` or `main.rs`.
    pub root_file: PathBuf,
}

fn cargo(arguments: &str) -> String {
    let output =
        Command::new(env!("CARGO")).args(arguments.split(' ')).current_dir(ROOT).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Every crate of the workspace that is a part of the server.
pub fn crates() -> Vec<WorkspaceCrate> {
    let metadata: Value =
        serde_json::from_str(&cargo("metadata --offline --no-deps --format-version 1")).unwrap();
    let mut crates = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let manifest = package["manifest_path"].as_str().unwrap();
        let folder = &manifest[ROOT.len() + 1..manifest.len() - "Cargo.toml".len()];
        if !folder.starts_with("tests/") {
            crates.push(WorkspaceCrate {
                name: package["name"].as_str().unwrap().into(),
                folder: folder.into(),
                root_file: package["targets"][0]["src_path"].as_str().unwrap().into(),
            });
        }
    }
    assert!(crates.len() >= 15);
    crates
}

/// The crates that a package uses, through at most `depth` steps.
pub fn dependencies(package: &str, depth: u32) -> BTreeSet<String> {
    let tree = cargo(&format!(
        "tree --offline --locked --edges normal --prefix none --package {package} --depth {depth}"
    ));
    tree.lines().skip(1).map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files
}
