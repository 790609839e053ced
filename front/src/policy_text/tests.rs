use shop_sql_config::Policy;

use super::*;

fn parse_and_check(text: &str) -> Result<Policy, String> {
    let policy_file = PolicyFile { path: Some("p.toml".into()), text: text.into() };
    let policy =
        policy_file.parse().map_err(|error| describe_policy_error(&policy_file, &error))?;
    let config = ServerConfig {
        policy,
        policy_file,
        is_sample: false,
        database: None,
        database_folder: None,
        attached: Default::default(),
        audit_log: None,
        export_folder: None,
        caller: None,
        compat: false,
        variables: Default::default(),
        old_policy_config: None,
    };
    check_policy_without_database(&config).map(|()| config.policy)
}

#[test]
fn mistakes_of_structure_and_of_sql_are_told_together() {
    let error =
        parse_and_check("version = 1\nlimits.workers = 0\ntables.t.rows = '('").unwrap_err();
    assert!(
        error.starts_with("p.toml:2: limits.workers")
            && error.contains("\np.toml:3: tables.t.rows"),
        "{error}"
    );
}

#[test]
fn a_file_overrides_only_the_keys_that_it_has() {
    let policy = parse_and_check("version = 1\nlimits.max_rows = 7").unwrap();
    assert_eq!(
        (policy.limits.max_rows, policy.limits.timeout_ms, policy.access.tools.len()),
        (7, 30000, 8)
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "version = 1\n[tables.t]\nrows = '''\na = 1\nOR b = 2'''\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        format!("{:?}", parse_and_check(&windows).unwrap()),
        format!("{:?}", parse_and_check(text).unwrap())
    );
    assert!(
        parse_and_check(&format!("{windows}hid = []"))
            .unwrap_err()
            .starts_with("p.toml:6: tables.t.hid:")
    );
}

#[test]
fn mistakes_name_the_line_the_key_and_the_cure() {
    let query = "[queries.q]\ndescription = 'd'\n";
    for (text, start, part) in [
        ("limits.max_row = 5", "2: limits.max_row", "Did you mean max_rows?"),
        ("[limit]", "2: limit", "Did you mean limits?"),
        ("\n[limits]\nworkers = 'two'", "4: limits.workers", "a whole number"),
        ("limits.workers = 0", "2: limits.workers", "from 1 to 64"),
        ("limits.max_rows = -1", "2: limits.max_rows", "-1"),
        ("access.tools = ['query']", "2: access.tools", "Did you mean query_database?"),
        ("sandbox.landlock = 'off'", "2: sandbox.landlock", "best-effort"),
        ("database.path = ''", "2: database.path", "empty"),
        ("tables.t.hide = 'ssn'", "2: tables.t.hide", "a list"),
        ("tables.t = ['ssn']", "2: tables.t", "not a list"),
        ("[[audit]]\npath = 'log'", "2: audit", "not a list"),
        ("tables.t.hidden = true\ntables.T.hidden = false", "2: tables.t", "twice"),
        ("tables.t = { hide = ['a'], columns = ['b'] }", "2: tables.t.hide", "not both"),
        ("tables.t = { hide = ['a'], mask.A = '1' }", "2: tables.t.mask.A", "hidden"),
        ("tables.t.rows = '1) OR (1'", "2: tables.t.rows", "parenthesis"),
        ("tables.t.rows = 1 = 2", "2: ", "in: tables.t.rows"),
        (
            "[queries.list_tables]\ndescription = 'd'\nsql = 'SELECT 1'",
            "2: queries.list_tables",
            "built-in",
        ),
        ("[queries.'a b']\ndescription = 'd'\nsql = 'SELECT 1'", "2: queries.\"a b\"", "letters"),
        (query, "2: queries.q", "missing key `sql`"),
        (&format!("{query}sql = 'DELETE FROM t'"), "4: queries.q.sql", "DELETE"),
        (&format!("{query}sql = 'SELECT ?'"), "4: queries.q.sql", ":name"),
        (
            &format!("{query}sql = 'SELECT 1'\nparams.x.type = 'string'"),
            "5: queries.q.params.x",
            "not used",
        ),
        (
            &format!("{query}sql = 'SELECT :limit'\nparams.limit.type = 'integer'"),
            "5: queries.q.params.limit",
            "reserved",
        ),
        (
            &format!("{query}sql = 'SELECT :x'\nparams.x = {{ type = 'integer', default = 1.5 }}"),
            "5: queries.q.params.x.default",
            "type",
        ),
    ] {
        let error = parse_and_check(&format!("version = 1\n{text}")).unwrap_err();
        assert!(
            error.starts_with(&format!("p.toml:{start}")) && error.contains(part),
            "{text}\n{error}"
        );
    }
}

#[test]
fn the_version_must_be_stated_and_known() {
    for text in ["", "version = 3\nnew_key = 1", "version = '1'"] {
        assert!(parse_and_check(text).unwrap_err().contains("version = 1"), "{text}");
    }
}
