//! Which crates each folder may use, as Cargo sees it.

use std::{collections::BTreeSet, fs, path::Path};

use crate::{
    ROOT,
    workspace::{crates, dependencies},
};

/// Every crate from outside that a trusted one uses directly. A name added here adds code that runs unconfined.
const USED_BY_TRUSTED: &str = "bincode caps http humantime landlock libc nix rustix sd-notify seccompiler serde serde_json \
    serde_path_to_error sha2 subtle syscalls tempfile toml unicode-width";

/// For each folder, the crates that its code must not reach, even through another crate.
const MUST_NOT_KNOW: [(&str, &str); 11] = [
    ("trusted/", "hyper jsonwebtoken tokio rmcp rusqlite libsqlite3-sys shop-sql-syntax"),
    ("front", "rusqlite libsqlite3-sys shop-sql-supervisor"),
    ("team", "rusqlite libsqlite3-sys shop-sql-supervisor shop-sql-monitor"),
    (
        "sealer",
        "shop-sql-live shop-sql-session shop-sql-review shop-sql-worker shop-sql-front tokio",
    ),
    ("worker", "shop-sql-sealer shop-sql-front shop-sql-supervisor tokio"),
    ("worker/plans", "shop-sql-config shop-sql-rules shop-sql-live shop-sql-session"),
    ("review", "shop-sql-worker shop-sql-front shop-sql-sealer"),
    ("lib/", "shop-sql-worker shop-sql-front shop-sql-sealer shop-sql-review shop-sql-team tokio"),
    ("lib/sql/", "shop-sql-config rusqlite"),
    ("lib/sqlite/", "shop-sql-config"),
    ("lib/rules/", "shop-sql-live shop-sql-session"),
];

#[test]
fn trusted_crates_use_only_each_other_and_the_crates_listed() {
    let trusted: Vec<_> =
        crates().into_iter().filter(|one| one.folder.starts_with("trusted/")).collect();
    let mut used: BTreeSet<String> =
        trusted.iter().flat_map(|one| dependencies(&one.name, 1)).collect();
    used.retain(|name| !trusted.iter().any(|one| one.name == *name));
    assert_eq!(used, USED_BY_TRUSTED.split(' ').map(String::from).collect());
}

#[test]
fn no_crate_reaches_what_it_must_not_know() {
    let (all, in_the_server) = (crates(), dependencies("shop-sql-mcp", 99));
    for (folder, forbidden) in MUST_NOT_KNOW {
        let inside: Vec<_> = all.iter().filter(|one| one.folder.starts_with(folder)).collect();
        assert!(!inside.is_empty(), "there is no crate in {folder}");
        for one in inside {
            let reached = dependencies(&one.name, 99);
            for name in forbidden.split(' ') {
                assert!(in_the_server.contains(name), "{name} is no crate of the server");
                assert!(!reached.contains(name), "{} reaches {name}", one.name);
            }
        }
    }
}

#[test]
fn every_crate_opens_with_its_job_its_process_and_what_it_must_not_know() {
    for one in crates() {
        let text = fs::read_to_string(&one.root_file).unwrap();
        let opening: String = text.lines().take_while(|line| line.starts_with("//!")).collect();
        for label in ["**Does:**", "**Runs in:**", "**Must not know:**"] {
            assert!(opening.contains(label), "{} lacks {label}", one.root_file.display());
        }
        let manifest =
            fs::read_to_string(Path::new(ROOT).join(&one.folder).join("Cargo.toml")).unwrap();
        assert!(manifest.contains("[lints]\nworkspace = true"), "{} escapes the lints", one.name);
    }
}

#[test]
fn the_policy_folder_holds_no_code() {
    let files = crate::workspace::files_under(&Path::new(ROOT).join("policy"));
    assert!(files.len() > 10);
    let is_code = |name: &str| name.ends_with(".rs") || name.ends_with("Cargo.toml");
    assert_eq!(files.iter().find(|file| is_code(file.to_str().unwrap())), None);
}

/// Under the usual harness, a test program with its own `main` would report success without running.
#[test]
fn a_test_program_with_its_own_main_is_run_without_the_harness() {
    let mut programs = 0;
    for one in crates() {
        let folder = Path::new(ROOT).join(&one.folder);
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        for entry in fs::read_dir(folder.join("tests")).into_iter().flatten() {
            let path = entry.unwrap().path();
            if fs::read_to_string(&path).is_ok_and(|text| text.contains("\nfn main(")) {
                let name = path.file_stem().unwrap().to_str().unwrap();
                assert!(
                    manifest.contains(&format!("name = \"{name}\"\nharness = false")),
                    "{}",
                    path.display()
                );
                programs += 1;
            }
        }
    }
    assert!(programs > 0);
}
