//! The policy's definitions, the checks of its SQL, and the commands that show and run them.

use crate::{checks::BOOKS, support::*};

const REVENUE: &str = "[definitions.revenue]\ndescription = 'Billed and not canceled'
    sql = \"SELECT sum(total) FROM bills WHERE state <> 'canceled'\"\n";

#[test]
fn they_come_first_in_the_summary_and_are_paged_with_the_tables() {
    let (scratch, other) = (Scratch::with(BOOKS), Scratch::shop());
    let many: String = (0..30)
        .map(|n| format!("definitions.w{n:02}.description = 'means number {n}'\n"))
        .collect();
    for attached in [String::new(), format!("databases.shop.path = {:?}\n", other.db)] {
        let mut server = scratch.serve(&format!("limits.max_reply_bytes = 900\n{attached}{many}"));
        let (mut offset, mut words, mut tables) = (json!(0), 0, 0);
        while !offset.is_null() {
            let page = server.ok("summarize_database", json!({ "offset": offset }));
            words += page["definitions"].as_array().map_or(0, Vec::len);
            tables += page["tables"].as_array().unwrap().len();
            offset = page["nextOffset"].clone();
        }
        assert_eq!((words, tables), (30, server.tables().as_array().unwrap().len()));
        let found = server.ok("summarize_database", json!({ "filter": "number 17" }));
        assert_eq!(
            found["definitions"],
            json!([{ "name": "w17", "description": "means number 17" }])
        );
    }
    let printed = scratch.run(REVENUE, &["summarize"]).stdout;
    assert_has(&printed, "\"revenue\" means: Billed and not canceled\n  SELECT sum(total)");
    assert_has(&printed, "\nlines (5 rows): bill_id INT -> bills.id");
}

#[test]
fn policy_check_fails_a_stale_definition_and_doubts_wrong_sql_without_quoting_a_value() {
    let scratch = Scratch::with(BOOKS);
    let check = |policy: &str| scratch.run(policy, &["policy", "check", "--json"]);
    let sound = check(REVENUE);
    assert!(sound.status == 0 && !sound.stdout.contains("doubtful-query"), "{sound:?}");
    let stale = check(&format!("tables.bills.hide = ['total']\n{REVENUE}"));
    assert!(stale.status == 1 && stale.stdout.contains("no such column: total"), "{stale:?}");
    let wrong = format!(
        "{SEALED}tables.lines.hidden = true
        views.v.sql = 'SELECT sum(total) AS t FROM bills JOIN unrestricted.lines ON bill_id = id'
        queries.q = {{ description = 'd', sql = 'SELECT paid / total FROM bills WHERE id = :id', params.id.type = 'integer' }}
        queries.sound = {{ description = 'd', sql = 'SELECT paid FROM bills WHERE state = :s', params.s.type = 'string' }}\n{}",
        REVENUE.replace("'canceled'", "'Cancelled'")
    );
    let report: Value = serde_json::from_str(&check(&wrong).stdout).unwrap();
    let doubtful = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["id"] == "doubtful-query");
    let doubtful: Value = doubtful.cloned().collect();
    assert_eq!(pluck(&doubtful, "subject"), json!(["q", "v", "revenue"]));
    assert_has(&doubtful[1], "fan-out at sum(total)");
    assert!(!doubtful.to_string().contains("canceled"));
}

#[test]
fn the_terminal_binds_values_and_runs_named_queries() {
    let scratch = Scratch::with(BOOKS);
    let policy = "queries.owed = { description = 'd', sql = 'SELECT total FROM bills WHERE id = :id', params.id.type = 'integer' }";
    let printed = |words: &[&str]| {
        let ran = scratch.run(policy, &[words, &["--format", "csv"]].concat());
        (ran.stdout + &ran.stderr).replace('\r', "")
    };
    assert_eq!(printed(&["run", "owed", "--param", "id=21"]), "total\n200\n");
    let kinds = [
        "query",
        "SELECT typeof(:a) || typeof(:b) || typeof(:c) || :d AS t",
        "--param=a=7",
        "--param=b=007",
        "--param=c=\"7\"",
        "--param=d=O'x=y",
    ];
    assert_eq!(printed(&kinds), "t\nintegertexttextO'x=y\n");
    assert_eq!(printed(&[&kinds[..], &["--all"]].concat()), printed(&kinds));
    assert_has(printed(&["run", "owes"]), "Did you mean owed?");
    assert_has(printed(&["run", "owed"]), "INVALID_ARGUMENT");
    assert_has(printed(&["run", "owed", "--param=id=1", "--param=id=2"]), "given twice");
}
