//! A variable in a database's path, and the values that a variable may have.

use std::{fs, os::unix::fs::symlink};

use crate::support::*;

const HEAD: &str = "version = 2\nvariables.tenant.type = 'string'\n";
const FILES: &str = "database.path = 'data/{tenant}.db'\n";

/// Each database holds its own path below `data/`.
fn scratch_with(files: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for file in files {
        let path = scratch.root.join("data").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        connect(&path).execute_batch(&format!("CREATE TABLE t AS SELECT '{file}' AS v")).unwrap();
    }
    scratch
}

fn run_as(scratch: &Scratch, policy: &str, tenant: &str, words: &[&str]) -> Ran {
    fs::write(scratch.root.join("policy.toml"), format!("{HEAD}{policy}")).unwrap();
    let mut command = bare_command(BINARY);
    command.current_dir(&scratch.root).args(["--policy", "policy.toml", "--set"]);
    run(command.arg(format!("tenant={tenant}")).args(words))
}

#[test]
fn each_value_gets_its_own_file() {
    let scratch = scratch_with(&["a.db", "b.db", "b/app.db", "b-logs.db", "{x}.db"]);
    let logs = format!("{FILES}databases.logs.path = 'data/{{tenant}}-logs.db'");
    for (policy, table, file) in [
        (FILES, "t", "b.db"),
        ("database.path = 'data/{tenant}/app.db'", "t", "b/app.db"),
        ("database.path = 'data/{x}.db'", "t", "{x}.db"),
        (&logs, "logs.t", "b-logs.db"),
    ] {
        let sql = format!("SELECT v FROM {table}");
        let ran = run_as(&scratch, policy, "b", &["query", &sql, "--format", "csv"]);
        assert_eq!(ran.stdout.lines().last(), Some(file), "{policy}: {ran:?}");
    }
}

#[test]
fn no_value_leads_to_another_file() {
    let scratch = scratch_with(&["a.db", "a/app.db", "a-logs.db"]);
    symlink("a.db", scratch.root.join("data/link.db")).unwrap();
    symlink("a", scratch.root.join("data/link")).unwrap();
    let logs = format!("{FILES}databases.logs.path = 'data/{{tenant}}-logs.db'");
    let shared = format!("{FILES}databases.shared.path = 'data/a.db'");
    let bad_default = format!("{FILES}variables.tenant.default = ''");
    for (policy, tenant, cause) in [
        (FILES, "../data/a", "small ASCII letters"),
        (FILES, "A", "small ASCII letters"),
        (FILES, "é", "small ASCII letters"),
        (FILES, "", "is empty"),
        (FILES, &"a".repeat(250), "too long"),
        (FILES, "link", "symlink"),
        ("database.path = 'data/{tenant}/app.db'", "link", "symlink"),
        ("database.path = 'data/{tenant}'", "a-wal", "side file"),
        ("database.path = 'data/{tenant}/../a.db'", "a", "`..` after a variable"),
        ("variables.b.type = 'string'\ndatabase.path = 'data/{tenant}-{b}'", "a", "two variables"),
        (&logs, "a-logs", "another tenant's file"),
        (&shared, "a", "are one file"),
        (&bad_default, "a", "variables.tenant.default"),
    ] {
        let ran = run_as(&scratch, policy, tenant, &["query", "SELECT 1"]);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{policy}, {tenant}: {ran:?}");
    }
    for (policy, flag, path, cause) in [
        (FILES, "--db", "data/a.db", "never overridden"),
        ("", "--attach", "x=data/{tenant}.db", "holds a variable"),
    ] {
        let ran = run_as(&scratch, policy, "b", &[flag, path, "query", "SELECT 1"]);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{flag}: {ran:?}");
    }
}

#[test]
fn an_empty_value_is_allowed_only_as_the_default() {
    let scratch = scratch_with(&["a.db"]);
    for (default, status) in
        [("", 2), ("variables.tenant.default = 'a'", 2), ("variables.tenant.default = ''", 0)]
    {
        let ran = run_as(&scratch, default, "", &["--db", "data/a.db", "query", "SELECT 1"]);
        assert_eq!(ran.status, status, "{default}: {ran:?}");
    }
}

#[test]
fn explain_shows_the_variable_and_the_one_readable_folder() {
    let scratch = scratch_with(&["b/app.db"]);
    let policy = "database.path = 'data/{tenant}/app.db'";
    let text = run_as(&scratch, policy, "b", &["policy", "explain"]).stdout;
    assert_has(&text, "database.path = data/{tenant}/app.db");
    assert_has(&text, "Hiding: none");
    let json = run_as(&scratch, policy, "b", &["policy", "explain", "--json"]).stdout;
    assert_has(json, &format!("\"{}/data/b\"", scratch.root.display()));
}

#[test]
fn diff_compares_the_templates_and_not_the_files_of_one_tenant() {
    let scratch = scratch_with(&["a.db"]);
    let with_variable = format!("{HEAD}{FILES}");
    for (old, new, status, part) in [
        (&with_variable, FILES, 0, "same effect"),
        (&with_variable, "database.path = 'data/a.db'", 1, "now share a file"),
        (&format!("{HEAD}database.path = 'old/{{tenant}}.db'"), FILES, 1, "old/{tenant}.db"),
        (&format!("version = 2\n{FILES}"), FILES, 1, "now has a file"),
    ] {
        fs::write(scratch.root.join("old.toml"), old).unwrap();
        let ran = run_as(&scratch, new, "a", &["policy", "diff", "old.toml"]);
        assert!(ran.status == status && ran.stdout.contains(part), "{old}: {ran:?}");
    }
    let against = run_as(&scratch, FILES, "none", &["policy", "check", "--against", "data/a.db"]);
    assert_eq!(against.status, 0, "{against:?}");
}
