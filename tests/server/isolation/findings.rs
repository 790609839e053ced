//! The findings about tenants and about released data, and their cures.

use super::*;

/// The part of a finding's `message` between `start` and the next `end`.
fn between<'a>(message: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = message.split_once(start).unwrap_or_else(|| panic!("{message}"));
    rest.split(end).next().unwrap()
}

#[test]
fn a_filter_proves_a_tie_only_by_an_exact_top_level_equality() {
    let scratch = Scratch::with(
        "CREATE TABLE t (n INT, text TEXT, blind TEXT COLLATE NOCASE, state); INSERT INTO t VALUES (1, '1', '1', 0), (2, '2', '2', 1)",
    );
    for (kind, filter, is_proved) in [
        ("integer", "n = :tenant", true),
        ("integer", "(:tenant == t.n) AND (state = 0 OR state = 1)", true),
        ("string", "text = :tenant", true),
        ("string", "blind COLLATE BINARY = :tenant", true),
        ("integer", "n = :tenant AND state = 0 OR state = 1", false),
        ("integer", "n <> :tenant", false),
        ("integer", "NOT n = :tenant", false),
        ("integer", "n = :tenant = 0", false),
        ("integer", "n = :tenant + 0", false),
        ("integer", "n = :other", false),
        ("integer", "state BETWEEN 0 AND n = :tenant", false),
        ("integer", "CASE WHEN 1 AND n = :tenant THEN 1 ELSE state END", false),
        ("integer", "EXISTS (SELECT 1 FROM unrestricted.t u WHERE u.n = :tenant)", false),
        ("string", "text LIKE :tenant", false),
        ("string", "blind = :tenant", false),
        ("string", "n = :tenant", false),
        ("string", "text = :tenant COLLATE NOCASE", false),
    ] {
        let default = if kind == "string" { "'1'" } else { "1" };
        let policy = format!(
            "variables.tenant = {{ type = '{kind}', default = {default} }}
            variables.other = {{ type = 'integer', default = 1 }}
            tables.t.rows = '{filter}'"
        );
        assert_eq!(!findings(&scratch, &policy).contains_key("not-tied:t"), is_proved, "{filter}");
    }
}

#[test]
fn the_cure_of_not_tied_passes_and_shows_the_right_rows() {
    let scratch = Scratch::with(DESK);
    let by_hand = format!("{TENANT}tables.orgs.rows = 'id = :tenant'\n");
    for (table, rules, rows) in [
        ("tickets", "rows = 'org_id <> :tenant'", "ours"),
        ("tags", "", "ours"),
        ("tags", "rows = 'org_id = :tenant OR org_id IS NULL'", "all ours"),
        ("replies", "", "ours"),
        ("users", "", "both ours"),
        ("plans", "", "all"),
    ] {
        let found = findings(&scratch, &format!("{by_hand}[tables.{table}]\n{rules}"));
        let message = &found[&format!("not-tied:{table}")];
        let mut cured = by_hand.clone();
        for addition in message.split("Also add ").skip(1) {
            cured += &format!("{}\n", addition.trim().trim_end_matches('.'));
        }
        let setting = between(&message.replace("write", "Write"), "Write ", ".").to_owned();
        let setting = setting.split(", and take").next().unwrap();
        cured += &format!("[tables.{table}]\n{setting}");
        assert_eq!(Vec::from_iter(findings(&scratch, &cured).into_keys()), [""; 0], "{cured}");
        assert_eq!(labels(&mut scratch.serve(&cured), table), rows, "{cured}");
    }
}

#[test]
fn a_key_to_another_tenants_row_is_reported_and_its_cure_withholds_the_row() {
    let rules = format!(
        "{TENANT}tables.memberships.tenant = 'org_id'\ntables.users.referenced_by = 'memberships'
        tables.orgs.tenant = 'id'\n[tables.tickets]\ntenant = 'org_id'\n"
    );
    for (change, finding) in [
        ("assignee = 1", None),
        ("assignee = 3", None),
        // User 4 is of no tenant, and there is no user 9.
        ("assignee = 4", None),
        ("assignee = 9", None),
        ("merged_into = 2", None),
        ("assignee = 2", Some("crosses-tenants:tickets.assignee")),
        ("merged_into = 3", Some("crosses-tenants:tickets.merged_into")),
    ] {
        let scratch = Scratch::with(&format!(
            "{DESK}; ALTER TABLE tickets ADD merged_into REFERENCES tickets; UPDATE tickets SET {change} WHERE id = 2;
            INSERT INTO tickets (id, org_id, label) VALUES (4, 1, 'sound'), (5, 1, 'private')"
        ));
        let found = findings(&scratch, &format!("{rules}rows = 'id <> 5 -- private'"));
        assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(finding), "{change}");
        let Some(finding) = finding else { continue };
        let cure = found[finding].split_once("write ").unwrap().1.trim_end_matches('.');
        let cured = format!("{rules}{cure}");
        assert_eq!(findings(&scratch, &cured).len(), 0, "{cured}");
        assert_eq!(labels(&mut scratch.serve(&cured), "tickets"), "sound");
    }
    let by_wrong_column =
        rules.replace("[tables.tickets]\ntenant = 'org_id'", "tables.tickets.tenant = 'id'");
    assert!(
        findings(&Scratch::with(DESK), &by_wrong_column)
            .contains_key("crosses-tenants:tickets.org_id")
    );
}

#[test]
fn a_view_or_a_mask_that_reads_withheld_data_needs_a_reason() {
    let scratch = Scratch::with(&format!("{DESK}; CREATE VIEW open AS SELECT id FROM tickets"));
    let head = "access.tables = 'listed'\ntables.plans = {}\ntables.users.hide = ['label']\ntables.tickets.rows = 'id = 2'\ntables.open = {}\n";
    for (sql, releases) in [
        ("SELECT count(*) AS n FROM unrestricted.tickets", true),
        ("SELECT count(*) AS n FROM unrestricted.orgs", true),
        ("SELECT count(*) AS n FROM unrestricted.open", true),
        ("SELECT group_concat(label) AS n FROM unrestricted.users HAVING count(*) >= 4", true),
        ("SELECT max(id) AS n FROM unrestricted.users WHERE label > 1", true),
        ("SELECT max(id) AS n FROM unrestricted.users", false),
        ("SELECT max(label) AS n FROM unrestricted.plans", false),
        ("SELECT count(*) AS n FROM tickets", false),
    ] {
        let found = findings(
            &scratch,
            &format!("{head}views.v.sql = '{sql}'\ntables.tags.mask.author = '({sql})'"),
        );
        for finding in ["releases-withheld:v", "releases-withheld:tags.author"] {
            assert_eq!(found.contains_key(finding), releases, "{finding} for {sql}");
        }
    }
}

#[test]
fn a_row_filter_that_misses_is_doubted_without_quoting_a_stored_value() {
    let scratch = Scratch::with(DESK);
    let found = findings(
        &scratch,
        "access.tables = 'listed'\ntables.tickets.rows = \"id < 3 AND state <> 'Done'\"",
    );
    assert!(!found["doubtful-query:tickets"].contains("done"), "{found:?}");
    assert_eq!(
        findings(
            &scratch,
            "access.tables = 'listed'\ntables.tickets.rows = \"id < 3 AND state <> 'done'\""
        )
        .len(),
        0
    );
}
