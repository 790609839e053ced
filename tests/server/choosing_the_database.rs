use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use crate::support::*;

fn named(path: PathBuf, name: &str) -> PathBuf {
    connect(&path).execute_batch(&format!("CREATE TABLE {name} (x)")).unwrap();
    path
}

/// By `cp`, since a descriptor that another test's child inherited would make the copy busy.
fn installed_in(folder: &Path) -> PathBuf {
    assert_eq!(run(bare_command("cp").arg(BINARY).arg(folder)).status, 0);
    folder.join("shop-sql-mcp")
}

#[test]
fn the_first_source_that_is_set_wins() {
    let scratch = Scratch::new();
    let [flag, first, second] = ["flag", "first", "second"]
        .map(|name| named(scratch.root.join(format!("{name} ?#%41.db")), name));
    let tables = |flag: Option<&Path>, first: &Path| {
        let mut command = bare_command(BINARY);
        command.env("DATABASE_PATH", first).env("SHOP_DB_PATH", &second).env("HOME", &scratch.root);
        Server::start(command.args(flag.iter().flat_map(|flag| [Path::new("--db"), flag]))).tables()
    };
    assert_eq!(tables(Some(&flag), &first), json!(["flag"]));
    assert_eq!(tables(None, Path::new("~/first ?#%41.db")), json!(["first"]));
    assert_eq!(tables(None, Path::new("")), json!(["second"]));
}

#[test]
fn far_from_a_checkout_it_serves_the_sample_and_says_so() {
    let scratch = Scratch::new();
    let binary = installed_in(&scratch.root);
    let mut server = Server::without_handshake(bare_command(&binary).current_dir("/"));
    assert_has(&server.handshake()["instructions"], "sample data");
    assert_has(&server.error("SELECT * FROM own")["hint"], "sample data");
    let [first, second] = [0; 2].map(|_| server.query("SELECT count(*) FROM orders"));
    assert_has(&first["warnings"], "sample data");
    assert_eq!((&second["rows"], second.get("warnings")), (&json!([[750]]), None));
    assert_has(server.stderr(), "sample data");
    assert_has(
        &Server::start(&mut bare_command(BINARY)).ok("list_tables", json!({}))["warnings"],
        "sample data",
    );

    named(scratch.root.join("shop.db"), "beside");
    named(scratch.db.clone(), "relative");
    let mut server = Server::without_handshake(bare_command(&binary).current_dir("/"));
    assert!(!server.handshake().to_string().contains("sample data"));
    assert_eq!(server.tables(), json!(["beside"]));
    assert_eq!(
        Server::start(bare_command(&binary).env("DATABASE_PATH", "data/test.db")).tables(),
        json!(["relative"])
    );
}

#[test]
fn a_shop_db_in_the_working_directory_is_never_passed_over() {
    let scratch = Scratch::new();
    let folder = scratch.root.join("data");
    let own = named(folder.join("shop.db"), "own");
    for (binary, default) in
        [(installed_in(&scratch.root), "the built-in sample"), (BINARY.into(), SHOP)]
    {
        let ran = run(bare_command(&binary).arg("schema").current_dir(&folder));
        assert!(
            ran.status == 2
                && ran.stderr.contains(default)
                && ran.stderr.contains(own.to_str().unwrap()),
            "{ran:?}"
        );
        assert_has(
            run(bare_command(&binary).args(["schema", "--db=shop.db"]).current_dir(&folder)).stdout,
            "own",
        );
    }
}

#[test]
fn a_reviewed_policy_is_never_overridden() {
    let scratch = Scratch::shop();
    symlink(&scratch.db, scratch.root.join("alias.db")).unwrap();
    assert_eq!(scratch.run("database.path = 'alias.db'", &["policy", "check"]).status, 0);
    for (ran, origin) in [
        (scratch.run("database.path = 'other.db'", &[]), "--db"),
        (
            run(scratch.command("database.path = 'alias.db'").env("SHOP_DB_PATH", "/other.db")),
            "SHOP_DB_PATH",
        ),
        (scratch.run("audit.path = 'log'", &["--audit-log", "other"]), "--audit-log"),
    ] {
        assert_eq!(ran.status, 2);
        assert_has(ran.stderr, origin);
    }
}

#[track_caller]
pub fn assert_unavailable(server: &mut Server, cause: &str) {
    let error = server.error("SELECT * FROM t");
    assert_eq!(error["code"], "DATABASE_UNAVAILABLE", "{error}");
    assert_has(&error["message"], cause);
}

#[test]
fn each_cause_is_named_and_the_next_call_works_once_it_is_gone() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    assert_unavailable(&mut server, &format!("{}: the file does not exist", scratch.db.display()));
    fs::create_dir(&scratch.db).unwrap();
    assert_unavailable(&mut server, "not a regular file");
    fs::remove_dir(&scratch.db).unwrap();
    fs::write(&scratch.db, [0xa7; 8192]).unwrap();
    assert_unavailable(&mut server, "not a SQLite database, or it is encrypted");
    fs::write(&scratch.db, "").unwrap();
    scratch.execute("PRAGMA journal_mode = WAL; CREATE TABLE t (x)");
    fs::set_permissions(&scratch.db, PermissionsExt::from_mode(0o000)).unwrap();
    assert_unavailable(&mut server, "permission denied");
    fs::set_permissions(&scratch.db, PermissionsExt::from_mode(0o400)).unwrap();
    let neighbour = named(scratch.side_file(".neighbour"), "private");
    for (link, cause) in
        [(fs::hard_link as fn(PathBuf, PathBuf) -> _, "hard link"), (symlink, "not a regular file")]
    {
        link(neighbour.clone(), scratch.side_file("-wal")).unwrap();
        assert_unavailable(&mut server, cause);
        fs::remove_file(scratch.side_file("-wal")).unwrap();
    }
    fs::set_permissions(scratch.root.join("data"), PermissionsExt::from_mode(0o500)).unwrap();
    assert_eq!(server.tables(), json!(["t"]));
    fs::set_permissions(scratch.root.join("data"), PermissionsExt::from_mode(0o700)).unwrap();
}

/// On a file that looks the same, a query starts before the supervisor has looked at its name and side files.
#[test]
fn no_rows_come_from_an_untouched_file_whose_surroundings_have_changed() {
    let swap_the_folder: fn(&Scratch) = |scratch| {
        fs::rename(scratch.root.join("data"), scratch.root.join("old")).unwrap();
        fs::create_dir(scratch.root.join("data")).unwrap();
        scratch.execute("CREATE TABLE t (x)");
    };
    let lock: fn(&Scratch) = |scratch| fs::create_dir(scratch.side_file(".lock")).unwrap();
    let link_a_log: fn(&Scratch) =
        |scratch| symlink("/dev/null", scratch.side_file("-wal")).unwrap();
    let endless = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i FROM n) SELECT";
    // One that ends, one whose page is offered early, and one that only the look during it can stop.
    let queries = [
        "SELECT * FROM t".to_owned(),
        format!("{endless} i FROM n"),
        format!("{endless} max(i) FROM n"),
    ];
    for (change, cause) in
        [(swap_the_folder, "restart"), (lock, ".lock folder"), (link_a_log, "not a regular file")]
    {
        for sql in &queries {
            let scratch = Scratch::with("CREATE TABLE t (x); INSERT INTO t VALUES (1)");
            let_files_settle();
            let mut server = scratch.serve("limits.timeout_ms = 1500");
            for _ in 0..2 {
                assert_eq!(server.rows("SELECT * FROM t"), json!([[1]]));
            }
            change(&scratch);
            assert_has(server.error(sql), cause);
        }
    }
}

#[test]
fn a_path_that_leads_elsewhere_later_needs_a_restart() {
    let scratch = Scratch::new();
    let (link, later) = (scratch.root.join("current.db"), scratch.root.join("later/x.db"));
    symlink("data/test.db", &link).unwrap();
    let [mut linked, mut early] =
        [&link, &later].map(|path| Server::start(bare_command(BINARY).arg("--db").arg(path)));
    let mut plain = scratch.serve("");
    scratch.execute("CREATE TABLE t (x)");
    assert_eq!(linked.tables(), json!(["t"]));

    fs::create_dir(later.parent().unwrap()).unwrap();
    fs::remove_file(&link).unwrap();
    symlink(named(later, "t"), &link).unwrap();
    assert_unavailable(&mut linked, "restart");
    assert_unavailable(&mut early, "restart");
    fs::rename(scratch.root.join("data"), scratch.root.join("old")).unwrap();
    fs::create_dir(scratch.root.join("data")).unwrap();
    scratch.execute("CREATE TABLE t (x)");
    assert_unavailable(&mut plain, "restart");
}
