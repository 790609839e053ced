//! The docs point at things that exist.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    ROOT,
    workspace::{crates, dependencies, files_under},
};

fn pages() -> Vec<PathBuf> {
    let mut pages = files_under(&Path::new(ROOT).join("docs"));
    let others = ["README.md", "SECURITY.md", "CHANGELOG.md", "policy/syscalls/README.md"];
    pages.extend(others.map(|name| Path::new(ROOT).join(name)));
    pages
}

/// The anchors that a Markdown viewer gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for after_text in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = after_text.split(')').next().unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let exists =
                target.exists() && (anchor.is_empty() || anchors(&target).contains(&anchor.into()));
            if !exists && !link.starts_with("https://") {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_source_path_in_the_docs_exists() {
    let folders = [
        "src/", "trusted/", "front/", "worker/", "sealer/", "team/", "review/", "lib/", "tests/",
        "scripts/",
    ];
    let mut missing = Vec::new();
    for page in pages() {
        for code in fs::read_to_string(&page).unwrap().split('`') {
            let path = code.split(' ').next().unwrap();
            let is_a_path =
                folders.iter().any(|folder| path.starts_with(folder)) && !path.contains('\n');
            if is_a_path && !Path::new(ROOT).join(path).exists() {
                missing.push(format!("{}: {path}", page.display()));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_architecture_names_every_crate_and_all_that_the_sealer_uses() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let secrecy =
        page.split("### No read of what is withheld").nth(1).unwrap().split("\n#").next().unwrap();
    let used_by_sealer = dependencies("shop-sql-sealer", 99);
    for one in crates().into_iter().filter(|one| !one.folder.is_empty()) {
        let folder = format!("`{}`", one.folder);
        assert!(page.contains(&folder), "{folder} is not described");
        if one.folder.starts_with("lib/") {
            assert_eq!(secrecy.contains(&folder), used_by_sealer.contains(&one.name), "{folder}");
        }
    }
}
