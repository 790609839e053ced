//! `policy diff`.

use std::{fs, io::Write, process::Stdio};

use crate::support::*;

const FIRM: &str =
    "CREATE TABLE cust (id INTEGER PRIMARY KEY, tenant INT, email TEXT, pay INT, band AS (pay / 10));
    INSERT INTO cust VALUES (1, 7, 'a', 1), (2, 7, 'b', 2), (3, 9, 'c', 3);
    CREATE TABLE optout (email TEXT PRIMARY KEY) WITHOUT ROWID; INSERT INTO optout VALUES ('b');
    CREATE TABLE sale (cust_id INT); INSERT INTO sale VALUES (1), (3);
    CREATE VIEW blocked AS SELECT email FROM optout";

fn diff(scratch: &Scratch, old: &str, new: &str, words: &[&str]) -> Ran {
    fs::create_dir_all(scratch.root.join("elsewhere")).unwrap();
    fs::write(scratch.root.join("elsewhere/old.toml"), completed(old)).unwrap();
    scratch.run(new, &[&["policy", "diff", "elsewhere/old.toml"], words].concat())
}

/// The subjects, each after `+` if it widens and `-` if not.
#[track_caller]
fn subjects(scratch: &Scratch, old: &str, new: &str) -> String {
    let ran = diff(scratch, old, new, &["--json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(ran.status, i32::from(report["widens"] == true));
    let marked = |change: &Value| {
        format!(
            "{}{}",
            if change["widens"] == true { '+' } else { '-' },
            change["subject"].as_str().unwrap()
        )
    };
    report["changes"].as_array().unwrap().iter().map(marked).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_change_is_judged_in_both_directions() {
    let scratch = Scratch::with(FIRM);
    let test = "[[tests]]\nname = 't'\nsql = 'SELECT 1'\nrows = [[1]]";
    for (old, new, forward, backward) in [
        ("", "tables.cust = { description = 'd', notes.id = 'n' }", "", ""),
        ("tables.cust.rows = 'tenant = 7'", "tables.CUST.rows = 'TENANT=7 -- ours'", "", ""),
        (
            "tables.cust.rows = 'tenant = 7'",
            "tables.cust.rows = 'tenant = 7 OR id = 99'",
            "+cust",
            "-cust",
        ),
        ("tables.cust.rows = 'tenant = 7'", "tables.cust.rows = 'tenant = 9'", "+cust", "+cust"),
        ("tables.cust.hide = ['pay']", "", "+cust.band +cust.pay", "-cust.band -cust.pay"),
        ("tables.optout.hidden = true", "", "+blocked +optout", "-blocked -optout"),
        ("tables.sale.columns = ['cust_id']", "", "+sale", "-sale"),
        (
            "tables.cust.mask.email = 'NULL'",
            "tables.cust.mask.email = 'substr(email, 2)'",
            "+cust.email",
            "-cust.email",
        ),
        (
            "tables.cust.hide = ['email']",
            "tables.cust = { hide = ['email'], mask.id = 'email' }",
            "+cust.id",
            "+cust.id",
        ),
        ("", "views.v.sql = 'SELECT 1 AS a'", "+v", "-v"),
        ("", "queries.q = { description = 'd', sql = 'SELECT 1' }", "+queries.q", "-queries.q"),
        ("", "limits.max_rows = 501", "+limits.max_rows", "-limits.max_rows"),
        ("limits.session_bytes = 9", "", "+limits.session_bytes", "-limits.session_bytes"),
        ("", "exports.path = 'out'", "+exports.path", "-exports.path"),
        ("exports.path = 'a'", "exports.path = 'b'", "+exports.path", "+exports.path"),
        ("", "exports.max_mib = 1025", "+exports.max_mib", "-exports.max_mib"),
        (
            "exports.path = 'a'\nqueries.export_query = { description = 'd', sql = 'SELECT 1' }",
            "exports.path = 'a'",
            "+queries.export_query",
            "+queries.export_query",
        ),
        ("", "sealed.max_age_ms = 9", "+sealed.max_age_ms", "-sealed.max_age_ms"),
        ("", "sandbox.landlock = 'best-effort'", "+sandbox.landlock", "-sandbox.landlock"),
        ("access.tools = []", "", "+access.tools", "-access.tools"),
        ("access.deny_functions = ['hex']", "", "+access.deny_functions", "-access.deny_functions"),
        (
            "audit = { path = 'log', key_file = 'k' }",
            "",
            "+audit.path +audit.key_file",
            "-audit.path -audit.key_file",
        ),
        (
            "secrets.key_file = 'a'",
            "secrets.key_file = 'b'",
            "+secrets.key_file",
            "+secrets.key_file",
        ),
        ("audit.path = './log'", "audit.path = 'log'", "", ""),
        (
            "variables.t.type = 'integer'",
            "variables.t = { type = 'integer', default = 1 }",
            "+variables.t",
            "-variables.t",
        ),
        (test, "", "+tests.t", "-tests.t"),
        (
            "",
            "review.accept.'weak-mask:a.b' = 'why'",
            "+review.accept.weak-mask:a.b",
            "-review.accept.weak-mask:a.b",
        ),
    ] {
        assert_eq!(
            [subjects(&scratch, old, new), subjects(&scratch, new, old)],
            [forward, backward],
            "{old} => {new}"
        );
    }
    let hidden = "tables.sale.hidden = true";
    assert_has(subjects(&scratch, &format!("version = 2\n{hidden}"), hidden), "+access.hiding");
}

#[test]
fn an_unchanged_rule_changes_with_what_it_reads() {
    let scratch = Scratch::with(FIRM);
    for (kept, added, expected) in [
        (
            "tables.cust.rows = 'email NOT IN (SELECT email FROM optout)'",
            "tables.optout.mask.email = 'NULL'",
            "+cust -blocked -optout.email",
        ),
        (
            "tables.cust.rows = 'email NOT IN blocked'",
            "tables.optout.rows = '0'",
            "+cust -blocked -optout",
        ),
        (
            "tables.blocked.rows = 'email IN (SELECT email FROM unrestricted.cust)'",
            "tables.optout.rows = '0'",
            "+blocked -optout",
        ),
        (
            "tables.cust.rows = 'email NOT IN unrestricted.optout'",
            "tables.optout.rows = '0'",
            "-blocked -optout",
        ),
        (
            "tables.sale.rows = 'cust_id IN (SELECT id FROM cust)'",
            "tables.cust.rows = 'tenant = 7'",
            "-cust -sale",
        ),
        (
            "tables.sale.rows = 'cust_id IN (SELECT max(id) FROM cust)'",
            "tables.cust.rows = 'tenant = 7'",
            "+sale -cust",
        ),
        (
            "tables.sale.rows = 'cust_id IN (SELECT id FROM cust)'",
            "tables.cust.hide = ['email']",
            "-cust.email",
        ),
        (
            "views.v.sql = 'SELECT * FROM unrestricted.sale WHERE cust_id NOT IN (SELECT id FROM cust)'",
            "tables.cust.rows = '0'",
            "+v -cust",
        ),
    ] {
        for kept in both_kinds(kept) {
            assert_eq!(
                subjects(&scratch, &kept, &format!("{kept}\n{added}")),
                expected,
                "{kept} + {added}"
            );
        }
    }
}

#[test]
fn rows_are_counted_up_to_a_bound_and_no_key_or_variable_is_needed() {
    let scratch = Scratch::with(FIRM);
    let writer = connect(&scratch.db);
    writer
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; INSERT INTO sale {} SELECT 5 FROM n",
            numbers(100_000)
        ))
        .unwrap();
    let common = "secrets.key_file = 'absent'\nvariables.t.type = 'integer'\ntables.cust.mask.email = 'pseudonym(email)'";
    let old =
        format!("{common}\ntables.cust.rows = 'tenant = :t'\ntables.sale.rows = 'cust_id = 1'");
    let new = format!("{common}\ntables.cust.rows = 'tenant > :t'\ntables.optout.rows = '0'");
    let text = diff(&scratch, &old, &new, &["--set", "t=7"]).stdout;
    assert_has(&text, "Of today's 3 rows, the agent gains 1 and loses 2.");
    assert_has(&text, "Of today's 1 rows, the agent gains 0 and loses 1.");
    assert_has(&text, "Of today's first 100000 rows, the agent gains 99999 and loses 0.");
    assert_has(diff(&scratch, &old, &new, &[]).stdout, "could not be counted");
    assert_eq!(diff(&scratch, &old, &new, &["--set", "typo=7"]).status, 2);
}

#[test]
fn an_old_policy_that_no_longer_fits_is_compared_by_its_text() {
    let scratch = Scratch::with(FIRM);
    let old = "tables.cust.hide = ['mail', 'pay']\ntables.gone.rows = '0'";
    assert_eq!(
        subjects(&scratch, old, "tables.cust.hide = ['pay', 'id']"),
        "+cust.mail +gone -cust.id"
    );
    assert_has(diff(&scratch, old, "", &[]).stdout, "no longer fits");
    for (old, new) in [("", old), ("tables.cust.rows = '1) OR (1'", ""), ("nonsense", "")] {
        let ran = diff(&scratch, old, new, &[]);
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{old} => {new}");
    }
    fs::remove_file(&scratch.db).unwrap();
    assert_eq!(diff(&scratch, "", "", &[]).status, 2);
}

#[test]
fn the_old_policy_may_be_a_pipe_and_names_stay_text() {
    let scratch = Scratch::with("CREATE TABLE \"a`\u{1b}\n# b\" (c)");
    let mut command = scratch.command("");
    let mut child = command
        .args(["policy", "diff", "/dev/stdin"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all("\u{feff}version = 1\r\naccess.tables = 'listed'\r\n".as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(
        String::from_utf8(output.stdout).unwrap(),
        "\n- `` a`\\u{1b}\\n# b ``: This table was hidden",
    );
}

#[test]
fn a_pseudonym_that_joins_an_earlier_one_widens_and_so_does_a_rule_dropped_from_a_missing_table() {
    let scratch = Scratch::with("CREATE TABLE users (id, email); CREATE TABLE orders (user_id)");
    let first = "secrets.key_file = 'k'\ntables.users.mask.id = 'pseudonym(id)'\n";
    let second = format!("{first}tables.orders.mask.user_id = 'pseudonym(user_id)'");
    for (old, new, status) in [
        (first, second.as_str(), 1),
        ("secrets.key_file = 'k'", first, 0),
        ("tables.gone.hidden = true", "", 1),
    ] {
        std::fs::write(scratch.root.join("old.toml"), completed(old)).unwrap();
        let ran = scratch
            .run(new, &["policy", "diff", "old.toml", "--against", scratch.db.to_str().unwrap()]);
        assert_eq!(ran.status, status, "{ran:?}");
    }
}

#[test]
fn what_only_looks_harmless_widens() {
    let (scratch, other) = (Scratch::with(FIRM), Scratch::with("CREATE TABLE p (k)"));
    let attached = format!(
        "{SEALED}secrets.key_file = 'k'\ndatabases.b = {{ path = {:?}, tables.p.mask.k = 'pseudonym(k)' }}\n",
        other.db
    );
    let hidden_parent = |rows: &str| {
        format!(
            "tables.cust = {{ hidden = true, rows = '{rows}' }}\ntables.sale.follows = {{ table = 'cust', columns = ['cust_id'] }}"
        )
    };
    for (old, new, expected) in [
        (
            &attached[..],
            &format!("{attached}tables.cust.mask.email = 'pseudonym(email)'")[..],
            "+cust.email",
        ),
        (
            "tables.payroll.hidden = true\ntables.sale.rows = '1'",
            "tables.sale.rows = '1'",
            "+payroll",
        ),
        ("", "audit.path = '/dev/null'", "+audit.path"),
        (&hidden_parent("tenant = 7"), &hidden_parent("tenant = 7 OR id = 3"), "+sale -cust"),
        (&hidden_parent("tenant = 7"), &hidden_parent("tenant = 7 AND id = 1"), "-cust -sale"),
    ] {
        assert_eq!(subjects(&scratch, old, new), expected, "{new}");
    }
    let with_sequence = Scratch::with("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT)");
    assert_has(subjects(&with_sequence, "tables.sqlite_sequence.hidden = true", ""), "+");
}

#[test]
fn when_it_says_no_the_new_policy_shows_nothing_that_the_old_did_not() {
    let scratch = Scratch::with(FIRM);
    let choices: [&[&str]; 6] = [
        &[
            "cust.rows = 'tenant = 7'",
            "cust.rows = 'tenant = 7 AND id > 1'",
            "cust.rows = 'tenant = 7 OR id = 3'",
            "cust.rows = 'email NOT IN blocked'",
        ],
        &["cust.notes = {}", "cust.hide = ['pay']", "cust.hide = ['id']", "cust.hidden = true"],
        &["cust.mask = {}", "cust.mask.email = 'NULL'", "cust.mask.email = 'email || pay'"],
        &["optout.notes = {}", "optout.rows = '0'", "optout.mask.email = 'NULL'"],
        &["sale.notes = {}", "sale.follows = { table = 'cust', columns = ['cust_id'] }"],
        &[
            "sale.mask = {}",
            "sale.rows = 'cust_id > 1'",
            "sale.rows = 'cust_id NOT IN (SELECT tenant - 6 FROM cust)'",
        ],
    ];
    let text =
        |picked: &[&str]| picked.iter().map(|rule| format!("tables.{rule}\n")).collect::<String>();
    // Each value that shows. Those of the filtered tables are all different, so they also stand for their rows.
    let shown = |policy: &str| {
        let mut server = scratch.serve(policy);
        let mut all = std::collections::BTreeSet::new();
        for table in ["cust", "sale", "optout"] {
            let page =
                server.call("query_database", json!({ "sql": format!("SELECT * FROM {table}") }));
            let cells = page["rows"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(|row| row.as_array().unwrap().iter().enumerate());
            all.extend(
                cells
                    .filter(|(_, cell)| !cell.is_null())
                    .map(|(at, cell)| (table, page["columns"][at].to_string(), cell.to_string())),
            );
        }
        all
    };
    let (mut random, mut harmless) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..seeds(80) {
        let old = choices.map(|rules| *random.choice(rules).unwrap());
        let mut new = old;
        for at in [0; 2].map(|_| random.usize(..choices.len())) {
            new[at] = random.choice(choices[at]).unwrap();
        }
        let (old, new) = (text(&old), text(&new));
        if old != new
            && diff(&scratch, &old, &new, &[]).status == 0
            && scratch.run(&old, &["query", "SELECT 1"]).status == 0
        {
            let before = shown(&old);
            // A mask of values that were visible tells nothing new.
            let is_derived = |column: &str| {
                column.contains("email")
                    && new.contains("|| pay")
                    && before.iter().any(|(_, own, _)| own.contains("pay"))
            };
            let gained: Vec<_> = shown(&new)
                .into_iter()
                .filter(|cell| !before.contains(cell) && !is_derived(&cell.1))
                .collect();
            assert!(gained.is_empty(), "{gained:?} from\n{old}to\n{new}");
            harmless += 1;
        }
    }
    assert!(harmless > 8, "{harmless}");
}
