//! What the keys show, and which policies they refuse.

use super::*;

const TIED: &str = "tables.orgs.tenant = 'id'
    tables.tickets = { tenant = 'org_id', rows = \"state = 'open' OR state = 'done'\", columns = ['id', 'label'] }
    tables.replies.follows = 'tickets'
    tables.memberships = { tenant = 'org_id', hidden = true }
    tables.users.referenced_by = 'memberships'
    tables.tags.tenant = { column = 'org_id', null = 'shared' }
    tables.plans.shared = true\n";

#[test]
fn each_key_shows_the_tenants_rows_and_follows_commits() {
    let more = "tables.notes = { follows = { table = 'tickets', columns = ['notable_id'] }, rows = \"notable_type = 'Ticket'\" }
        views.mine.sql = 'SELECT label FROM tickets'
        views.real = { sql = 'SELECT org_id, label FROM unrestricted.tickets', tenant = 'org_id' }";
    for policy in both_kinds(&format!("{TENANT}{TIED}{more}")) {
        let scratch = Scratch::with(DESK);
        let mut server = scratch.serve(&policy);
        for table in ["orgs", "tickets", "replies", "notes", "mine", "real"] {
            assert_eq!(labels(&mut server, table), "ours", "{table} under {policy}");
        }
        assert_eq!(labels(&mut server, "users"), "both ours");
        assert_eq!(labels(&mut server, "tags"), "all ours");
        assert_eq!(labels(&mut server, "plans"), "all");

        scratch.execute(
            "UPDATE memberships SET org_id = 3 - org_id; UPDATE tickets SET org_id = 3 - org_id",
        );
        assert_eq!(labels(&mut server, "users"), "both theirs");
        assert_eq!(labels(&mut server, "replies"), "theirs");
    }
}

#[test]
fn any_referring_table_is_enough_and_a_row_shared_by_its_null_counts_for_nothing() {
    let scratch = Scratch::with(&format!("{DESK}; UPDATE tickets SET assignee = 3 WHERE id = 2"));
    let rules = "tables.tags.tenant = { column = 'org_id', null = 'shared' }
        tables.tickets.tenant = 'org_id'
        tables.users.referenced_by = ['tags', { table = 'tickets', columns = ['assignee'] }]";
    for narrowing in ["", "\ntables.tags.rows = 'length(label) > 0'"] {
        for policy in both_kinds(&format!("{TENANT}{rules}{narrowing}")) {
            assert_eq!(labels(&mut scratch.serve(&policy), "users"), "both ours", "{policy}");
        }
    }
}

#[test]
fn a_policy_that_could_show_another_tenants_rows_does_not_start() {
    let scratch = Scratch::with(DESK);
    for (more, cause) in [
        (
            "tables.sessions = {}",
            "tables.sessions: could show another tenant's rows, since it has no rule",
        ),
        ("tables.sessions.rows = 'user_id > 0'", "no top-level AND term"),
        ("tables.sessions.rows = 'user_id = :tenant OR 1'", "no top-level AND term"),
        ("tables.sessions.follows = 'users'", "follows users, whose rows several tenants can see"),
        (
            "tables.uses.follows = { table = 'tickets', columns = ['tag_id'] }",
            "uses.tag_id as a key to tags, not to tickets",
        ),
        ("tables.uses.follows = 'tags'", "follows tags, whose rows several tenants can see"),
        (
            "tables.notes.follows = { table = 'tickets', columns = ['notable_id'] }",
            "fixes notable_type",
        ),
        (
            "tables.notes = { follows = { table = 'tickets', columns = ['notable_id'] }, rows = \"notable_type = 'Ticket' OR 1\" }",
            "fixes notable_type",
        ),
        ("views.v.sql = 'SELECT label FROM unrestricted.tickets'", "views.v: could show"),
        (
            "views.v.sql = 'SELECT (SELECT max(label) FROM \"UNRESTRICTED\".tickets) AS m FROM orgs'",
            "views.v: could show",
        ),
        (
            "views.v = { sql = 'SELECT label FROM unrestricted.tickets', tenant = 'org_id' }",
            "views.v.tenant: v has no column org_id",
        ),
        (
            "views.v.sql = 'SELECT id FROM unrestricted.tickets'\ntables.v.follows = 'tickets'",
            "cannot follow a table",
        ),
        ("tables.sessions.tenant = 'org'", "sessions has no column org"),
        ("tables.sessions.tenant = ['user_id']", "not a list"),
        (
            "tables.sessions.tenant = { column = 'user_id', null = 'hidden' }",
            "can only be \"shared\"",
        ),
        ("tables.sessions = { tenant = 'user_id', shared = true }", "not both"),
        ("tables.sessions = { tenant = 'user_id', rows = '1) OR (1' }", "closes a parenthesis"),
        ("tables.sessions = { tenant = 'user_id', rows = '1 /*' }", "leaves a parenthesis"),
        ("tables.sessions.referenced_by = 'tags'", "tags declares no foreign key to sessions"),
    ] {
        for policy in both_kinds(&format!("{TENANT}{TIED}{more}")) {
            let ran = scratch.run(&policy, &["query", "SELECT 1"]);
            assert!(ran.status == 2 && ran.stderr.contains(cause), "{more}: {ran:?}");
        }
    }
    let orgs = "tables.orgs.tenant = 'id'\n";
    for (policy, cause) in [
        (format!("{TENANT}{orgs}").replace("listed", "all"), "cannot be \"all\""),
        (format!("access.tables = 'listed'\n{orgs}"), "needs the tenant's variable"),
        (
            format!("variables.on = {{ type = 'boolean', default = true }}\n{orgs}"),
            "must have the type",
        ),
        (
            format!("{TENANT}{orgs}tables.users.referenced_by = 'sessions'"),
            "not shown and has no filter",
        ),
        (
            format!(
                "{TENANT}{orgs}tables.sessions.shared = true\ntables.users.referenced_by = 'sessions'"
            ),
            "referenced by sessions, which is not tied",
        ),
        (
            format!(
                "{TENANT}{orgs}tables.sessions.follows = 'users'\ntables.users.referenced_by = 'sessions'"
            ),
            "circle",
        ),
        // A table shows here only because a rule reads it.
        (
            format!("{TENANT}{orgs}views.v.sql = 'SELECT label FROM users'")
                .replace("listed", "named"),
            "tables.users: could show",
        ),
    ] {
        let ran = scratch.run(&policy, &["query", "SELECT 1"]);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{policy}: {ran:?}");
    }
}

#[test]
fn the_refusal_names_every_table_however_many_there_are() {
    let names: Vec<String> = (0..300).map(|number| format!("table_{number:03}")).collect();
    let script: String = names.iter().map(|name| format!("CREATE TABLE {name} (x);")).collect();
    let rules: String = names.iter().map(|name| format!("tables.{name} = {{}}\n")).collect();
    let scratch = Scratch::with(&format!("{script}{DESK}"));
    let ran = scratch.run(&format!("{TENANT}{TIED}{rules}"), &["query", "SELECT 1"]);
    let unnamed: Vec<&String> = names.iter().filter(|name| !ran.stderr.contains(*name)).collect();
    assert!(ran.status == 2 && unnamed.is_empty(), "{unnamed:?} in {ran:?}");
}

#[test]
fn an_attached_database_is_held_to_the_same_rule() {
    let scratch = Scratch::with(DESK);
    connect(&scratch.db.with_file_name("crm.db"))
        .execute_batch(
            "CREATE TABLE leads (org, label); INSERT INTO leads VALUES (1, 'ours'), (2, 'theirs')",
        )
        .unwrap();
    let path = scratch.db.with_file_name("crm.db");
    let head = format!("{SEALED}{TENANT}databases.crm.path = {path:?}\n");
    for (rules, untied) in [
        (
            "tables.orgs.tenant = 'id'\ndatabases.crm.tables.leads = {}",
            "databases.crm.tables.leads",
        ),
        ("tables.orgs = {}\ndatabases.crm.tables.leads.tenant = 'org'", "tables.orgs"),
    ] {
        let ran = scratch.run(&format!("{head}{rules}"), &["query", "SELECT 1"]);
        assert!(ran.status == 2 && ran.stderr.contains(untied), "{rules}: {ran:?}");
    }
    let mut server = scratch.serve(&format!("{head}databases.crm.tables.leads.tenant = 'org'"));
    assert_eq!(labels(&mut server, "crm.leads"), "ours");
}

#[test]
fn a_string_equals_the_columns_text_byte_for_byte_and_an_index_is_used() {
    let scratch = Scratch::with(
        "CREATE TABLE blind (org TEXT COLLATE NOCASE, label); INSERT INTO blind VALUES ('07', 'ours'), ('ab', 'ours'), ('AB', 'theirs');
        CREATE TABLE trimmed (org TEXT COLLATE RTRIM, label); INSERT INTO trimmed VALUES ('07', 'ours'), ('ab', 'ours'), ('ab ', 'theirs');
        CREATE TABLE numeric (org INT, label); INSERT INTO numeric VALUES ('ab', 'ours'), (7, 'theirs');
        CREATE INDEX by_org ON blind (org)",
    );
    for (tenant, in_numeric) in [("ab", "ours"), ("07", "")] {
        let rules = format!(
            "access.tables = 'listed'\nvariables.tenant = {{ type = 'string', default = '{tenant}' }}
            tables = {{ blind.tenant = 'org', trimmed.tenant = 'org', numeric.tenant = 'org' }}"
        );
        for policy in both_kinds(&rules) {
            let mut server = scratch.serve(&policy);
            assert_eq!(labels(&mut server, "blind"), "ours");
            assert_eq!(labels(&mut server, "trimmed"), "ours");
            assert_eq!(labels(&mut server, "numeric"), in_numeric);
        }
        let explained = scratch.run(&rules, &["policy", "explain"]).stdout;
        let filter =
            explained.lines().find_map(|line| line.trim().strip_prefix("only rows where "));
        let query = format!("EXPLAIN QUERY PLAN SELECT * FROM blind WHERE {}", filter.unwrap());
        let plan = direct(&connect(&scratch.db), &query.replace(":tenant", "'ab'"));
        assert_has(plan, "USING INDEX by_org");
    }
}

#[test]
fn a_filter_never_meets_another_tenants_row_so_it_cannot_fail_on_one() {
    let scratch = Scratch::with(&format!(
        "{DESK}; ALTER TABLE replies ADD meta; UPDATE replies SET meta = iif(label = 'ours', '{{\"on\":1}}', 'not JSON');
        CREATE TABLE seen (org_id, meta, label); INSERT INTO seen SELECT iif(label = 'ours', 1, 2), meta, label FROM replies"
    ));
    let rules = "tables.tickets = { tenant = 'org_id', hidden = true }
        tables.replies = { follows = 'tickets', rows = \"meta ->> 'on'\" }
        tables.seen = { tenant = 'org_id', rows = \"meta ->> 'on'\" }";
    for policy in both_kinds(&format!("{TENANT}{rules}")) {
        let mut server = scratch.serve(&policy);
        assert_eq!(labels(&mut server, "replies"), "ours");
        assert_eq!(labels(&mut server, "seen"), "ours");
    }
    for policy in
        both_kinds(&format!("{TENANT}tables.seen.rows = \"meta ->> 'on' AND org_id = :tenant\""))
    {
        assert_eq!(labels(&mut scratch.serve(&policy), "seen"), "ours");
    }
}

#[test]
fn explain_and_diff_understand_the_keys() {
    let scratch = Scratch::with(DESK);
    let tied = format!("{TENANT}{TIED}");
    let explained = scratch.run(&tied, &["policy", "explain"]).stdout;
    for line in [
        "tied to the tenant by org_id, and shared by all tenants where that is NULL",
        "tied to the tenant through tickets",
        "referenced by memberships, by its user_id",
        "shared by all tenants\n",
    ] {
        assert_has(&explained, line);
    }
    let by_hand = format!("{TENANT}tables.plans = {{}}\ntables.tags.rows = 'org_id = :tenant'\n");
    let with_key = format!("{TENANT}tables.plans.shared = true\ntables.tags.tenant = 'org_id'\n");
    let shares_null = with_key.replace("'org_id'", "{ column = 'org_id', null = 'shared' }");
    let listing = |columns: &str| format!("{with_key}tables.tags.columns = [{columns}]\n");
    for (old, new, widens) in [
        (&by_hand, &by_hand.replace("plans = {}", "plans.shared = true"), true),
        (&by_hand.replace("plans = {}", "plans.shared = true"), &by_hand, false),
        (&by_hand.replace("plans = {}", "plans.shared = true"), &with_key, false),
        (&with_key, &shares_null, true),
        (&listing("'id'"), &listing("'id', 'new'"), true),
        (&listing("'id', 'new'"), &listing("'id'"), false),
        (
            &format!("{}tables.tags.mask.new = '0'", listing("'id', 'new'")),
            &listing("'id', 'new'"),
            true,
        ),
        (&shares_null, &with_key, false),
        (&with_key, &with_key.replace("'org_id'", "'author'"), true),
        (&with_key, &format!("{with_key}tables.tags.rows = 'id > 1'"), false),
        (&tied, &tied.replace("'memberships'", "['memberships', 'tags']"), true),
        (&tied.replace("'memberships'", "['memberships', 'tags']"), &tied, false),
    ] {
        let old_file = scratch.root.join("old.toml");
        std::fs::write(&old_file, completed(old)).unwrap();
        let ran = scratch.run(new, &["policy", "diff", old_file.to_str().unwrap()]);
        assert_eq!(ran.status, i32::from(widens), "{old}\nto\n{new}\n{ran:?}");
    }
}

#[test]
fn a_file_for_each_tenant_is_tied_and_holds_the_other_databases_to_the_rule() {
    let scratch = Scratch::with(DESK);
    let own = scratch.root.join("tenants");
    std::fs::create_dir(&own).unwrap();
    connect(&own.join("1.db")).execute_batch("CREATE TABLE own AS SELECT 'ours' AS label").unwrap();
    let run_under = |rules: &str, words: &[&str]| {
        let file = scratch.root.join("files.toml");
        let head = format!(
            "version = 2\n{rules}\nvariables.tenant.type = 'integer'\ndatabase.path = 'tenants/{{tenant}}.db'\n"
        );
        std::fs::write(&file, format!("{head}databases.common.path = {:?}", scratch.db)).unwrap();
        run(bare_command(BINARY).args(["--set", "tenant=1", "--policy"]).arg(file).args(words))
    };
    let query = ["query", "SELECT own.label || plans.label FROM own, common.plans"];
    assert_has(run_under("", &query).stderr, "databases.common.tables.memberships: could show");
    let listed =
        "access.tables = 'listed'\ntables.own = {}\ndatabases.common.tables.plans.shared = true";
    assert_has(run_under(listed, &query).stdout, "oursall");
    assert_has(run_under(listed, &["policy", "init"]).stderr, "would lose the variable");
}
