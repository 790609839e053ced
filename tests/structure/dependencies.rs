use std::{collections::BTreeSet, process::Command};

use crate::ROOT;

/// Every crate that a trusted one uses directly. A name added here adds code that runs unconfined.
const TRUSTED: [(&str, &str); 5] = [
    (
        "shop-sql-team",
        "http nix rustix serde serde_json sha2 shop-sql-policy shop-sql-sandbox shop-sql-supervisor shop-sql-wire subtle toml",
    ),
    (
        "shop-sql-supervisor",
        "libc nix serde shop-sql-policy shop-sql-sandbox shop-sql-wire tempfile",
    ),
    (
        "shop-sql-policy",
        "nix serde serde_json serde_path_to_error shop-sql-sandbox shop-sql-wire toml",
    ),
    ("shop-sql-sandbox", "caps landlock libc nix seccompiler syscalls"),
    ("shop-sql-wire", "bincode libc schemars serde serde_json"),
];
/// Nor may they reach these through another crate.
const FORBIDDEN: [&str; 8] = [
    "hyper",
    "jsonwebtoken",
    "tokio",
    "rmcp",
    "rusqlite",
    "libsqlite3-sys",
    "shop-sql-syntax",
    "shop-sql-worker",
];

fn dependencies(package: &str, depth: u32) -> BTreeSet<String> {
    let words = format!(
        "tree --offline --locked --edges normal --prefix none --package {package} --depth {depth}"
    );
    let tree =
        Command::new(env!("CARGO")).args(words.split(' ')).current_dir(ROOT).output().unwrap();
    assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    let lines = str::from_utf8(&tree.stdout).unwrap().lines().skip(1);
    lines.map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn a_trusted_crate_depends_only_on_what_is_listed() {
    for (package, listed) in TRUSTED {
        assert_eq!(
            dependencies(package, 1),
            listed.split(' ').map(String::from).collect(),
            "{package}"
        );
        let reached = dependencies(package, 99);
        assert_eq!(FORBIDDEN.iter().find(|&&name| reached.contains(name)), None, "{package}");
    }
    // So that no name in the list goes stale.
    let all = dependencies("shop-sql-mcp", 99);
    assert_eq!(FORBIDDEN.iter().find(|&&name| !all.contains(name)), None);
}

#[test]
fn the_engine_knows_no_policy_and_hiding_no_reviewer() {
    for (package, unknown) in
        [("shop-sql-engine", "shop-sql-policy"), ("shop-sql-hiding", "shop-sql-review")]
    {
        assert!(!dependencies(package, 99).contains(unknown), "{package}");
        assert!(dependencies("shop-sql-worker", 1).contains(unknown));
    }
}
