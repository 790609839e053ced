//! Two databases that differ only in withheld data must give the same replies, errors included.

use fastrand::Rng;

use crate::{
    checks::BOOKS,
    generated::{Queries, TABLES, World},
    support::*,
};

const EVERY_TOOL: &str =
    "access.tools = ['summarize_database', 'list_tables', 'describe_table', 'get_database_schema',
    'query_database', 'explain_query', 'profile_table', 'search_values']\n";
const POLICY: &str = r#"
    tables.vault.hidden = true
    tables.staff = { hide = ["salary"], mask.email = "substr(email, instr(email, '@'))" }
    tables.cases = { rows = "public", columns = ["id", "staff_id", "title"] }"#;

/// `seed` decides everything that the policy withholds, and nothing else.
fn database(seed: u64) -> Scratch {
    let mut random = Rng::with_seed(seed);
    let mut script = String::from(
        "PRAGMA foreign_keys = 0; BEGIN; CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, email TEXT UNIQUE, salary INT, band AS (salary / 10));
        CREATE INDEX by_salary ON staff (salary); CREATE INDEX by_name ON staff (name);
        CREATE TABLE cases (id INTEGER PRIMARY KEY, staff_id REFERENCES staff, title TEXT, public INT, note TEXT);
        CREATE INDEX by_title ON cases (title); CREATE TABLE vault (id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT);
        CREATE VIEW roster AS SELECT * FROM staff; CREATE VIEW rich AS SELECT id FROM staff WHERE salary > 50;
        CREATE VIEW workload AS SELECT staff_id, count(*) AS id, max(title) AS title FROM cases GROUP BY 1;
        CREATE VIRTUAL TABLE search USING fts5(title, note, content = cases, content_rowid = id);",
    );
    for id in 1..=12 {
        let mut word = || (0..random.usize(3..9)).map(|_| random.alphabetic()).collect::<String>();
        let (local, note, title, token) = (word(), word(), word(), word());
        script += &format!(
            "INSERT INTO staff VALUES ({id}, 'n{}', '{local}@d{}', {}); INSERT INTO cases VALUES ({}, {}, '[{}]', 1, '{note}');",
            id * 5 % 7,
            id % 3,
            random.u8(..100),
            id * 2,
            id % 5,
            id * 7 % 5
        );
        if random.bool() {
            script += &format!(
                "INSERT INTO cases VALUES ({}, {id}, '{title}', 0, ''); INSERT INTO vault VALUES (NULL, '{token}');",
                id * 2 + 1
            );
        }
    }
    Scratch::with(&(script + "INSERT INTO search (search) VALUES ('rebuild'); ANALYZE; COMMIT"))
}

fn generated_query(random: &mut Rng) -> String {
    const STAFF: &[&str] = &["id", "name", "email"];
    const SOURCES: &[(&str, &[&str])] = &[
        ("staff", STAFF),
        ("roster", STAFF),
        ("cases", &["id", "staff_id", "title"]),
        ("workload", &["id", "staff_id", "title"]),
    ];
    const FORBIDDEN: &[&str] = &[
        "vault",
        "rich",
        "search",
        "search_data",
        "search_docsize",
        "sqlite_stat1",
        "sqlite_stat4",
        "sqlite_sequence",
        "dbstat",
        "main.staff",
        "pragma_page_count",
        "pragma_freelist_count",
        "pragma_quick_check",
        "staff INDEXED BY by_salary",
    ];
    const WITHHELD: &[&str] =
        &["salary", "band", "note", "public", "token", "rowid", "stat", "sample", "seq", "block"];
    let pick = |random: &mut Rng, items: &[&'static str]| items[random.usize(..items.len())];
    let (mut source, columns) = SOURCES[random.usize(..SOURCES.len())];
    if random.u8(..8) == 0 {
        source = pick(random, FORBIDDEN);
    }
    let mut column =
        || if random.u8(..16) == 0 { pick(random, WITHHELD) } else { pick(random, columns) };
    let [a, b, c] = [column(), column(), column()];
    let mut fill =
        |templates: &[&'static str], name: &str| pick(random, templates).replace('#', name);
    // Some of these fail on a withheld value and put it into the message.
    let value = fill(
        &[
            "*",
            "#",
            "min(#)",
            "max(#)",
            "count(*)",
            "group_concat(#)",
            "json(#)",
            "json_extract('{}', #)",
            "rank() OVER (ORDER BY #)",
        ],
        a,
    );
    let join = fill(
        &["", "", "", "FULL JOIN (SELECT 1 AS #) USING (#)", "NATURAL LEFT JOIN (SELECT 3 AS #)"],
        b,
    );
    let filter = fill(
        &[
            "1",
            "# > 'A'",
            "# = 3",
            "# LIKE 'a%'",
            "# > 'A' AND json_extract('{}', #)",
            "# IN (SELECT title FROM cases)",
            "json(#) OR # < 9",
            "# BETWEEN 3 AND 9",
        ],
        c,
    );
    let tail = fill(
        &["", "", "LIMIT 2", "ORDER BY # DESC", "GROUP BY #", "UNION SELECT count(*) FROM cases"],
        b,
    );
    format!(
        "SELECT {} {value} FROM {source} {join} WHERE {filter} {tail}",
        pick(random, &["", "", "DISTINCT"])
    )
}

#[test]
fn replies_do_not_depend_on_withheld_data() {
    let scratches = [database(1), database(2)];
    let mut calls = vec![
        ("list_tables", json!({})),
        ("get_database_schema", json!({})),
        ("list_tables", json!({ "filter": "salary" })),
        ("summarize_database", json!({})),
    ];
    for table in ["staff", "cases", "roster", "workload", "vault", "search", "sqlite_stat1"] {
        calls.extend(
            ["describe_table", "profile_table"].map(|tool| (tool, json!({ "table": table }))),
        );
    }
    calls.extend(["a", "e", "1", "@"].map(|text| ("search_values", json!({ "text": text }))));
    let mut random = Rng::with_seed(5);
    for round in 0..2500 {
        let tool = if round % 5 == 0 { "explain_query" } else { "query_database" };
        calls.push((tool, json!({ "sql": generated_query(&mut random), "limit": 5 })));
    }
    let_files_settle();
    let replies = |scratch: &Scratch, policy: &str| {
        let mut server = scratch.serve(&format!("{EVERY_TOOL}{policy}"));
        calls
            .iter()
            .map(|(tool, arguments)| server.call(tool, arguments.clone()))
            .collect::<Vec<_>>()
    };
    for policy in both_kinds(POLICY) {
        let [one, other] = scratches.each_ref().map(|scratch| replies(scratch, &policy));
        for (call, (one, other)) in calls.iter().zip(one.iter().zip(&other)) {
            assert_eq!(one, other, "{call:?} under {policy}");
        }
        assert!(one.iter().filter(|reply| reply.get("error").is_none()).count() > 1000);
    }
    assert!(scratches[0].export(POLICY) == scratches[1].export(POLICY));
    // The control: without the policy, the same calls do tell the two apart.
    let [one, other] = scratches.each_ref().map(|scratch| replies(scratch, ""));
    assert!(one.iter().zip(&other).filter(|(one, other)| one != other).count() > 500);
}

#[test]
fn nor_does_the_hint_of_a_timeout() {
    let tables: Vec<String> = (0..12).map(|number| format!("cases c{number}")).collect();
    let sql = format!("SELECT sum(c0.id + c11.id) FROM {}", tables.join(", "));
    for policy in both_kinds(POLICY) {
        let policy = format!("{EVERY_TOOL}limits.timeout_ms = 1500\n{policy}");
        let [one, other] =
            [database(1), database(2)].map(|scratch| scratch.serve(&policy).error(&sql));
        assert_has(one["hint"].as_str().unwrap(), "SCAN");
        assert_eq!(one, other, "{policy}");
    }
}

#[test]
fn nor_does_the_choice_of_a_quicker_plan() {
    // The two differ in how many rows are withheld, and in the values of a hidden, indexed column.
    let scratches = [0, 60_000].map(|withheld| {
        Scratch::with(&format!(
            "CREATE TABLE sales (id INTEGER PRIMARY KEY, day INT, price REAL, public INT, pin INT);
            INSERT INTO sales {} SELECT i, i % 499, i / 7.0, i <= 9000, i * {withheld} % 11 FROM n;
            CREATE TABLE days AS SELECT id AS day, id % 7 AS weekday FROM sales WHERE id < 6000;
            CREATE INDEX by_pin ON sales (pin); ANALYZE",
            numbers(9000 + withheld)
        ))
    });
    let queries = [
        "SELECT day, sum(price) FROM sales GROUP BY 1",
        "SELECT day, avg(price) FROM sales WHERE id > 8500 GROUP BY 1",
        "SELECT (SELECT total(price) FROM sales s WHERE s.day = t.id) FROM sales t WHERE id < 40",
        "SELECT count(*) FROM sales t WHERE id < 99 AND day > (SELECT avg(day) FROM sales WHERE day % 3 = t.day % 3)",
        "SELECT weekday, sum(price) FROM days LEFT JOIN sales USING (day) GROUP BY 1",
        "SELECT DISTINCT day / 9 FROM sales ORDER BY 1",
        "SELECT sum((SELECT count(*) FROM days WHERE day / 2 = d.day)) FROM days d",
        "SELECT sum((SELECT count(*) FROM sales WHERE price BETWEEN d.day AND d.day + 1)) FROM days d WHERE day < 200",
    ];
    let policies =
        both_kinds("tables.sales = { rows = 'public', hide = ['pin'] }\ntables.days = {}");
    for (policy, is_sealed) in policies.iter().zip([false, true]) {
        let [one, other] = scratches.each_ref().map(|scratch| {
            let mut server = scratch.serve(&format!("{EVERY_TOOL}{policy}"));
            let mut ask = |tool| queries.map(|sql| server.ok(tool, json!({ "sql": sql })));
            json!([ask("explain_query"), ask("query_database")])
        });
        assert_eq!(one, other, "{policy}");
        // Under live hiding, only a query of tables that are shown whole gets a plan from samples.
        let plan_has = |query: usize, step: &str| one[0][query].to_string().contains(step);
        assert!(plan_has(0, "HASHING") && plan_has(5, "HASHING"), "{policy}");
        assert_eq!(plan_has(2, "PRIVATE INDEX"), is_sealed, "{policy}");
        assert_eq!(plan_has(3, "CACHE"), is_sealed, "{policy}");
        assert!(plan_has(6, "PRIVATE INDEX"), "{policy}");
        assert_eq!(plan_has(7, "PRIVATE INDEX"), is_sealed, "{policy}");
    }
}

#[test]
fn nor_do_exports() {
    let scratches = [database(1), database(2)];
    let mut random = Rng::with_seed(6);
    let queries: Vec<String> = (0..200).map(|_| generated_query(&mut random)).collect();
    let exports = |scratch: &Scratch, policy: &str| {
        std::fs::create_dir_all(scratch.root.join("out")).unwrap();
        let mut server = scratch.serve(&format!("exports.path = 'out'\n{policy}"));
        let export = |sql| {
            let mut reply = server.call("export_query", json!({ "sql": sql }));
            if let Some(file) = reply["file"].as_str() {
                reply["file"] = std::fs::read_to_string(file).unwrap().into();
            }
            reply
        };
        queries.iter().map(export).collect::<Vec<_>>()
    };
    for policy in both_kinds(POLICY) {
        let [one, other] = scratches.each_ref().map(|scratch| exports(scratch, &policy));
        assert_eq!(one, other, "{policy}");
        assert!(one.iter().filter(|reply| reply["file"].is_string()).count() > 80);
    }
    assert_ne!(exports(&scratches[0], ""), exports(&scratches[1], ""));
}

#[test]
fn nor_do_they_in_a_second_database() {
    let mut calls = vec![
        ("describe_table", json!({ "table": "vault" })),
        ("search_values", json!({ "text": "e" })),
    ];
    calls.extend(
        ["list_tables", "summarize_database", "get_database_schema"].map(|tool| (tool, json!({}))),
    );
    for table in ["b.staff", "b.cases", "b.vault", "b.search"] {
        calls.extend(
            ["describe_table", "profile_table"].map(|tool| (tool, json!({ "table": table }))),
        );
    }
    let mut random = Rng::with_seed(6);
    for round in 0..400 {
        let sql = generated_query(&mut random).replacen(
            ["FROM ", "JOIN "][round % 2],
            ["FROM b.", "JOIN b."][round % 2],
            1,
        );
        calls.push((
            if round % 5 == 0 { "explain_query" } else { "query_database" },
            json!({ "sql": sql, "limit": 5 }),
        ));
    }
    let replies = |seed: u64, rules: &str| {
        let (first, second) = (database(seed), database(seed + 10));
        let own_rules = format!("[databases.b]\npath = {:?}\n{rules}", second.db);
        let mut server =
            first.serve(&format!("{EVERY_TOOL}access.hiding = 'sealed'{POLICY}\n{own_rules}"));
        calls
            .iter()
            .map(|(tool, arguments)| server.call(tool, arguments.clone()))
            .collect::<Vec<_>>()
    };
    let [one, other] = [1, 2].map(|seed| replies(seed, POLICY));
    for (call, (one, other)) in calls.iter().zip(one.iter().zip(&other)) {
        assert_eq!(one, other, "{call:?}");
    }
    assert!(one.iter().filter(|reply| reply.get("error").is_none()).count() > 150);
    // The control: without the second one's rules, the same calls do tell the two apart.
    assert!(
        replies(1, "").iter().zip(&replies(2, "")).filter(|(one, other)| one != other).count() > 40
    );
}

#[test]
fn nor_does_what_a_command_prints() {
    let scratches = [database(1), database(2)];
    for policy in both_kinds(POLICY) {
        for words in [
            &["query", "SELECT * FROM staff, cases", "--all", "--format", "csv"][..],
            &["query", "SELECT json_extract('{}', title) FROM cases", "--all"],
            &[
                "query",
                "SELECT mode(email), corr(id, length(email)) FROM staff, generate_series(1, id)",
            ],
            &["schema", "--format", "mermaid"],
            &["schema", "--format", "json"],
            &["profile", "cases"],
            &["summarize"],
            &["search", "e"],
            &["explain", "SELECT * FROM cases WHERE title = 'a'"],
        ] {
            let [one, other] = scratches
                .each_ref()
                .map(|scratch| scratch.run(&format!("{EVERY_TOOL}{policy}"), words));
            assert_eq!(one.status, i32::from(words.concat().contains("json_extract")), "{one:?}");
            assert_eq!(
                (one.stdout, one.stderr),
                (other.stdout, other.stderr),
                "{words:?} under {policy}"
            );
        }
    }
}

#[test]
fn nor_do_the_warnings_of_how_values_are_stored() {
    let rules = "tables.t.rows = 'public'\nviews.v.sql = 'SELECT digits, at FROM unrestricted.t WHERE public'";
    let scratches = ["'x', 'never'", "456, 1773500967"].map(|withheld| {
        Scratch::with(&format!(
            "CREATE TABLE t (digits TEXT, at, public); INSERT INTO t VALUES (123, 1773500966000, 1), ({withheld}, 0)"
        ))
    });
    let warnings = |policy: &str, table: &str| {
        let sql = format!("SELECT date(at) FROM {table} WHERE digits < 5");
        scratches.each_ref().map(|scratch| scratch.serve(policy).query(&sql)["warnings"].take())
    };
    for policy in both_kinds(rules) {
        for table in ["t", "v"] {
            let [one, other] = warnings(&policy, table);
            assert_eq!(
                (&one, one.as_array().map(Vec::len)),
                (&other, Some(2)),
                "{table} under {policy}"
            );
        }
    }
    let [one, other] = warnings("", "t");
    assert_ne!(one, other);
}

#[test]
fn nor_do_the_checks_of_a_query() {
    let rules = "tables.firms = { rows = 'id < 3', mask.town = 'length(town)' }\ntables.lines.rows = 'qty = 1'\ntables.bills.rows = 'id BETWEEN 21 AND 22'";
    let changes = "UPDATE firms SET name = 'Open', town = 'abcd', info = '{\"Plan\":1}', fax = 1, zip = 'n/a' WHERE id > 2; UPDATE firms SET town = 'Kyiv' WHERE id = 1;
        DELETE FROM lines WHERE qty > 1; DELETE FROM bills WHERE id NOT IN (21, 22)";
    let scratches = ["", changes].map(|withheld| Scratch::with(&format!("{BOOKS}; {withheld}")));
    let queries = [
        "SELECT sum(total) FROM billed",
        "SELECT count(fax IS NULL) FROM firms",
        "SELECT count(*) FROM firms f LEFT JOIN bills ON firm_id = f.id AND total > 0 WHERE f.id = 2",
        "SELECT id FROM firms WHERE name = 'ouest'",
        "SELECT id FROM firms WHERE town LIKE 'київ'",
        "SELECT max(fax), max(info ->> '$.Plan') FROM firms",
        "SELECT id FROM firms WHERE id NOT IN (SELECT firm_id FROM bills)",
        "SELECT id FROM bills ORDER BY due LIMIT 1",
        "SELECT total / 100 FROM bills",
        "SELECT state, count(*) FROM bills GROUP BY id = 21",
        "SELECT avg(zip) FROM firms",
        "SELECT count(zip) FROM firms",
        "SELECT strptime(name, '%Y-%m') FROM firms",
        "SELECT id FROM bills WHERE sent <= '2025-11-05'",
        "SELECT sum(paid + agent) FROM bills JOIN firms f ON f.id = firm_id",
        "SELECT count(*) FROM firms JOIN bills ON name = state",
    ];
    let warnings = |policy: &str| {
        let mut servers = scratches.each_ref().map(|scratch| scratch.serve(policy));
        queries.map(|sql| servers.each_mut().map(|server| server.query(sql)["warnings"].take()))
    };
    for policy in both_kinds(rules) {
        let all = warnings(&policy);
        assert!(
            all.iter().all(|[one, other]| one == other)
                && all.iter().any(|[one, _]| one.is_array()),
            "{all:?}"
        );
    }
    for (sql, [one, other]) in queries.iter().zip(warnings("")) {
        assert_ne!(one, other, "without the rules, {sql} tells the two apart");
    }
}

#[test]
fn nor_do_the_errors_about_what_only_another_program_can_read() {
    let rules =
        "tables.t = { rows = 'public', hide = ['secret'] }\ntables.f.rows = \"word = 'shown'\"";
    let scratches = [("a", "one_fn"), ("b", "other_fn")].map(|(secret, function)| {
        Scratch::with(&format!(
            "CREATE TABLE t (public, secret, shown AS (upper(public)), derived AS (lower(secret)));
            INSERT INTO t VALUES (1, '{secret}'), (0, '{secret}');
            CREATE VIRTUAL TABLE f USING fts5(word); INSERT INTO f VALUES ('shown'), ('{secret}'); PRAGMA writable_schema = 1;
            UPDATE sqlite_schema SET sql = replace(replace(sql, 'upper', 'app_fn'), 'lower', '{function}')"
        ))
    });
    for policy in both_kinds(rules) {
        let mut servers = scratches.each_ref().map(|scratch| scratch.serve(&policy));
        for (sql, part) in [
            ("SELECT * FROM t", "app_fn"),
            ("SELECT derived FROM t", "no such column"),
            ("SELECT * FROM f WHERE f MATCH 'a'", "LIKE"),
        ] {
            let [one, other] = servers.each_mut().map(|server| server.error(sql));
            assert_eq!(one, other, "{sql} under {policy}");
            assert_has(one, part);
        }
    }
    assert!(scratches[0].export(rules) == scratches[1].export(rules));
}

#[test]
fn nor_does_a_search_of_generated_columns() {
    let rules = "tables.t = { rows = 'public', hide = ['secret'], mask.email = \"'x'\" }";
    // The second value is not JSON, so computing `parsed` or `of_row` from it fails.
    let scratches = ["[\"kettle\"]", "teapot"].map(|withheld| {
        Scratch::with(&format!(
            "CREATE TABLE t (public, name, secret, email, shown AS (upper(name)), computed AS (upper(secret)),
                kept AS (upper(secret)) STORED, indirect AS (lower(computed)), of_masked AS (upper(email)));
            INSERT INTO t VALUES (0, '{withheld}', '[]', ''), (1, '[\"kettle\"]', '{withheld}', '{withheld}');
            ALTER TABLE t ADD parsed AS (json(secret)); ALTER TABLE t ADD of_row AS (json(name))"
        ))
    });
    let replies = |policy: &str| {
        let search = |scratch: &Scratch| {
            scratch
                .serve(&format!("{EVERY_TOOL}{policy}"))
                .ok("search_values", json!({ "text": "kettle" }))
        };
        scratches.each_ref().map(search)
    };
    for policy in both_kinds(rules) {
        let [one, other] = replies(&policy);
        assert_eq!(one, other, "{policy}");
        assert_eq!(
            pluck(&one["matches"], "column"),
            json!(["name", "shown", "of_row"]),
            "{policy}"
        );
        assert_eq!(one["complete"], true, "{policy}");
    }
    // The control: without the rules, each of these columns tells the two apart.
    let [one, other] = replies("");
    for column in ["computed", "kept", "indirect", "of_masked", "parsed"] {
        let has_match = |reply: &Value| {
            pluck(&reply["matches"], "column").as_array().unwrap().contains(&json!(column))
        };
        assert!(has_match(&one) && !has_match(&other), "{column}");
    }
    assert_eq!([&one["complete"], &other["complete"]], [true, false]);
}

#[test]
fn nor_does_a_full_text_table_whose_content_has_an_unquoted_odd_name() {
    for (name, table) in
        [("case-notes", "fts4(body, content=case-notes)"), ("2024", "fts5(body, content=2024)")]
    {
        let scratches = ["kettle", "teapot"].map(|withheld| {
            Scratch::with(&format!(
                "CREATE TABLE `{name}` AS SELECT '{withheld}' AS body; CREATE TABLE other (a);
                CREATE VIRTUAL TABLE f USING {table}; INSERT INTO f (f) VALUES ('rebuild')"
            ))
        });
        let replies = |policy: &str| {
            let call = json!({ "sql": "SELECT count(*) FROM f WHERE f MATCH 'kettle'" });
            scratches
                .each_ref()
                .map(|scratch| scratch.serve(policy).call("query_database", call.clone()))
        };
        for policy in both_kinds(&format!("tables.'{name}'.hidden = true")) {
            let [one, other] = replies(&policy);
            assert_eq!(one, other, "{table} under {policy}");
        }
        let [one, other] = replies("");
        assert_ne!(one, other, "{table}");
    }
}

#[test]
fn nor_does_the_order_of_rows_in_any_generated_schema() {
    let mut told_apart_without_rules = 0;
    for shape in 100..100 + seeds(12) {
        let worlds = [World::new(shape, 1), World::new(shape, 2)];
        let mut calls = vec![
            ("get_database_schema", json!({})),
            ("summarize_database", json!({})),
            ("search_values", json!({ "text": "5" })),
        ];
        for table in TABLES {
            calls.extend(
                ["describe_table", "profile_table"].map(|tool| (tool, json!({ "table": table }))),
            );
        }
        let mut queries = Queries(Rng::with_seed(shape));
        for round in 0..150 {
            let tool = if round % 10 == 0 { "explain_query" } else { "query_database" };
            calls.push((tool, json!({ "sql": queries.showing_order() })));
        }
        let differences = |policy: &str| {
            let mut servers = worlds
                .each_ref()
                .map(|world| world.scratch.serve(&format!("{EVERY_TOOL}{policy}")));
            let replies = calls.iter().map(|(tool, arguments)| {
                (arguments, servers.each_mut().map(|server| server.call(tool, arguments.clone())))
            });
            replies.filter(|(_, [one, other])| one != other).collect::<Vec<_>>()
        };
        let rules = &worlds[0].rules;
        for policy in both_kinds(rules) {
            assert_eq!(differences(&policy).first(), None, "shape {shape} under {policy}");
        }
        assert!(
            worlds[0].scratch.export(rules) == worlds[1].scratch.export(rules),
            "shape {shape}"
        );
        told_apart_without_rules += differences("").len();
    }
    assert!(told_apart_without_rules > 500, "{told_apart_without_rules}");
}

#[test]
fn a_sealed_copy_does_not_keep_the_order_of_a_withheld_key() {
    let rules = "tables.t.hide = ['pay']\nviews.ranked.sql = 'SELECT name, n FROM unrestricted.t ORDER BY pay'";
    for key in [
        "pay INTEGER PRIMARY KEY)",
        "pay PRIMARY KEY) WITHOUT ROWID",
        "pay, PRIMARY KEY (name, pay)) WITHOUT ROWID",
    ] {
        let [one, other] = [[1, 2, 3, 4], [4, 3, 2, 1]].map(|[a, b, c, d]| {
            Scratch::with(&format!(
                "CREATE TABLE t (name COLLATE NOCASE, n, {key}; INSERT INTO t VALUES ('a', 1, {a}), ('A', 1, {b}), ('a', 1.0, {c}), ('b', 2, {d})"
            ))
        });
        assert!(one.export(rules) == other.export(rules), "{key}");
    }
}
