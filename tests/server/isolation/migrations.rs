//! A policy outlives a migration that renames a listed column.

use super::*;

#[test]
fn a_listed_column_is_renamed_under_a_running_server_and_its_mask_goes_with_it() {
    let rules = "[tables.t]\ncolumns = ['id', 'mail', 'email']\nrows = 'id > 0'\nnotes.email = 'Only the domain'
        mask = { mail = 'email_domain(mail)', email = 'email_domain(email)' }";
    for policy in both_kinds(rules) {
        let scratch =
            Scratch::with("CREATE TABLE t (id, mail, pin); INSERT INTO t VALUES (1, 'a@b.org', 7)");
        let mut server = scratch.serve(&policy);
        for (migration, columns) in [
            ("SELECT 1", json!(["id", "mail"])),
            ("ALTER TABLE t RENAME mail TO email", json!(["id", "email"])),
            ("ALTER TABLE t RENAME email TO mail", json!(["id", "mail"])),
        ] {
            connect(&scratch.db).execute_batch(migration).unwrap();
            let reply = server.query("SELECT * FROM t");
            assert_eq!((&reply["columns"], &reply["rows"]), (&columns, &json!([[1, "b.org"]])));
        }
        eventually("the notice", || {
            server.stderr().contains("t has no column email, so that name shows nothing")
        });
        assert!(findings(&scratch, &policy).contains_key("missing-column:t.email"));
    }
}

#[test]
fn any_other_missing_name_stops_the_server() {
    let scratch = Scratch::with("CREATE TABLE t (id, mail)");
    for rules in [
        "hide = ['email']",
        "mask.email = 'NULL'",
        "columns = ['id', 'email']\ntenant = 'email'",
        "columns = ['id', 'email']\nrows = 'email IS NULL'",
        "columns = ['mail', 'email']\nmask.mail = 'email'",
    ] {
        let ran = scratch.run(&format!("{TENANT}[tables.t]\n{rules}"), &["query", "SELECT 1"]);
        assert!(ran.status == 2 && ran.stderr.contains("email"), "{rules}: {ran:?}");
    }
}

#[test]
fn a_listed_columns_mask_still_keeps_its_first_meaning() {
    let rules = "tables.grants = {}\n[tables.t]\ncolumns = ['id', 'v']
        mask.v = 'iif(EXISTS (SELECT 1 FROM grants WHERE who = owner), v, NULL)'";
    for policy in both_kinds(rules) {
        let scratch = Scratch::with(
            "CREATE TABLE t (id, owner, v); INSERT INTO t VALUES (1, 2, 'secret'); CREATE TABLE grants (who); INSERT INTO grants VALUES (1)",
        );
        let mut server = scratch.serve(&policy);
        assert_eq!(server.rows("SELECT v FROM t"), json!([[null]]));
        scratch.execute("ALTER TABLE grants ADD owner DEFAULT 1");
        assert_eq!(server.error("SELECT v FROM t")["code"], "POLICY_DENIED");
    }
}
