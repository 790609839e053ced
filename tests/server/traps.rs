//! The traps in how other programs store values.

use crate::support::*;

#[test]
fn the_sql_that_is_offered_reads_each_kind_and_gives_null_for_a_stand_in() {
    let (when, unix) = ("2026-03-14 15:09:26", 1_773_500_966_i64);
    let time = json!(when);
    let cases = [
        ("unix_seconds", "mtime", unix.to_string(), &time),
        ("unix_milliseconds", "started", format!("{unix}123"), &time),
        ("unix_microseconds", "\"last visit\"", format!("{unix}123456"), &time),
        ("unix_nanoseconds", "ts", format!("{unix}123456789"), &time),
        ("julian_day", "updated", format!("julianday('{when}')"), &time),
        ("webkit_microseconds", "visit_time", format!("({unix} + 11644473600) * 1000000"), &time),
        ("core_data_seconds", "ZCREATIONDATE", format!("{unix} - 978307200 + 0.25"), &time),
        ("date_text", "sent", "'Sat, 14 Mar 2026 16:09:26 +0100'".into(), &time),
        ("number_text", "speed", "'91.5'".into(), &json!(91.5)),
        ("mixed", "gust", "22".into(), &json!(22)),
        ("json", "prefs", "'[1, 2]'".into(), &json!("[1,2]")),
        ("jsonb", "doc", "jsonb('[1, 2]')".into(), &json!("[1,2]")),
    ];
    let table = |(kind, name, value, _): &(&str, &str, String, _)| {
        format!("CREATE TABLE {kind} ({name}); INSERT INTO {kind} VALUES ({value}), (''), (NULL);")
    };
    let scratch = Scratch::with(&cases.iter().map(table).collect::<String>());
    for mut server in every_way(&scratch, "mixed") {
        for (kind, name, _, expected) in &cases {
            let storage =
                server.ok("describe_table", json!({ "table": kind }))["columns"][0]["storage"]
                    .clone();
            assert_eq!(
                storage,
                server.ok("profile_table", json!({ "table": kind }))["columns"][0]["storage"]
            );
            assert_eq!(storage["kind"], *kind);
            assert_eq!(
                server.rows(&format!("SELECT {} FROM {kind}", storage["sql"].as_str().unwrap())),
                json!([[expected], [null], [null]])
            );
            let sql = match expected.is_number() {
                true => format!("SELECT avg({name}) FROM {kind}"),
                false => format!("SELECT count(*) FROM {kind} WHERE {name} = '2026-03-14'"),
            };
            let warnings = server.query(&sql)["warnings"].to_string();
            assert_eq!(
                warnings.contains(name.trim_matches('"')),
                !kind.starts_with("json"),
                "{warnings}"
            );
        }
    }
}

#[test]
fn early_dates_and_a_column_of_two_date_forms_are_read_whole() {
    let scratch = Scratch::with(
        "CREATE TABLE people (dob INT, joined TEXT); CREATE TABLE other (x);
        INSERT INTO people VALUES (-631152000, '2026-03-14'), (86400, '14/05/2026'), (1100000000, '2026-06-01T10:00:00')",
    );
    for mut server in every_way(&scratch, "people") {
        let columns = server.ok("describe_table", json!({ "table": "people" }))["columns"].take();
        let [dob, joined] = [0, 1].map(|at| columns[at]["storage"]["sql"].as_str().unwrap());
        assert_eq!(
            server.rows(&format!("SELECT date({dob}), date({joined}) FROM people ORDER BY 1")),
            json!([
                ["1950-01-01", "2026-03-14"],
                ["1970-01-02", "2026-05-14"],
                ["2004-11-09", "2026-06-01"]
            ])
        );
        assert_has(&server.query("SELECT min(joined) FROM people")["warnings"], "people.joined");
    }
}

#[test]
fn the_sql_that_is_offered_reads_every_spelling_in_a_column() {
    let time = json!("2026-03-14 15:09:26");
    let cases = [
        ("at", "1773500966), ('2026-03-14T15:09:26'", &time),
        ("at", "1773500966), (1773500966000", &time),
        ("at", "'2026-03-14 16:09:26.123+01'", &time),
        (
            "at",
            "'2026-03-14 16:09:26.5 +0100 CET m=+0.01'), ('2026-03-14 15:09:26 +0000 UTC'",
            &time,
        ),
        ("at", "'Sat Mar 14 15:09:26 2026'", &time),
        ("at", "'Sat Mar 14 16:09:26 +0100 2026'", &time),
        ("at", "'Sat Mar 14 2026 10:09:26 GMT-0500 (Eastern Standard Time)'", &time),
        ("people", "'1,234,500'), (1234500", &json!(1_234_500)),
        ("fee", "'1.234,50 €'), ('1234,50'", &json!(1234.5)),
        ("fee", "'1.200.000 €'", &json!(1_200_000)),
        ("dose", "'0,125'", &json!(0.125)),
        ("share", "'75%'), ('75.0 %'", &json!(75)),
        ("rate", "'5e-01'), ('0.5'", &json!(0.5)),
        ("total_cost", "7), (7), (7", &json!(7)),
    ];
    let table = |(at, (name, values, _)): (usize, &(&str, &str, _))| {
        format!("CREATE TABLE t{at} ({name}); INSERT INTO t{at} VALUES ({values}), ('');")
    };
    let scratch = Scratch::with(&cases.iter().enumerate().map(table).collect::<String>());
    let mut server = scratch.serve("");
    for (at, (name, values, expected)) in cases.iter().enumerate() {
        let column =
            server.ok("describe_table", json!({ "table": format!("t{at}") }))["columns"][0].take();
        let sql = column["storage"]["sql"].as_str().unwrap_or_else(|| panic!("{values}: {column}"));
        let read = server.rows(&format!("SELECT DISTINCT {sql} FROM t{at} ORDER BY 1"));
        assert_eq!(read, json!([[null], [expected]]), "{values}: {sql}");
        let misuse = if expected.is_number() {
            format!("avg({name})")
        } else {
            format!("{name} = '2026-03-14'")
        };
        assert_has(
            &server.query(&format!("SELECT {misuse} FROM t{at}"))["warnings"],
            "stored-as: ",
        );
        assert_eq!(
            server.query(&format!("SELECT max({sql}) FROM t{at}")).get("warnings"),
            None,
            "{sql}"
        );
    }
}

#[test]
fn numbers_among_the_words_of_a_settings_table_are_told() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE params (key TEXT, value TEXT);
        {} INSERT INTO params SELECT 'batch', 1 << i FROM n UNION ALL SELECT 'optimizer', 'adam' FROM n",
        numbers(7)
    ));
    let page = scratch.serve("").query("SELECT max(value) FROM params WHERE key = 'batch'");
    assert_has(&page["warnings"], "params.value as it is stored, and that holds numbers as text");
}

#[test]
fn digits_of_one_length_warn_only_against_a_number_of_another() {
    let scratch = Scratch::with(
        "CREATE TABLE t (nonfarm TEXT); INSERT INTO t VALUES (135450), (135762), ('')",
    );
    let mut server = scratch.serve("");
    for (condition, warns) in [
        ("t.nonfarm > 99999", true),
        ("nonfarm <= 1000000", true),
        ("nonfarm BETWEEN 100000 AND 1000000", true),
        ("nonfarm >= 135500", false),
        ("nonfarm <> 5", false),
        ("CAST(nonfarm AS INTEGER) > 5", false),
    ] {
        let page = server.query(&format!("SELECT max(nonfarm) FROM t WHERE {condition}"));
        assert_eq!(page.to_string().contains("nonfarm AS NUMERIC)"), warns, "{condition}: {page}");
    }
}

#[test]
fn a_view_with_rules_is_judged_by_what_it_shows() {
    let scratch = Scratch::with(
        "CREATE TABLE runs AS SELECT 1773500966000 AS at; CREATE VIEW stored AS SELECT at FROM runs;
        CREATE VIEW onward AS SELECT at FROM stored",
    );
    for policy in both_kinds("views.own.sql = 'SELECT at FROM runs'\ntables.stored.rows = 'at > 0'")
    {
        let mut server = scratch.serve(&policy);
        for view in ["own", "stored", "onward"] {
            let page =
                server.query(&format!("SELECT count(*) FROM {view} WHERE at > '2026-01-01'"));
            assert_has(
                &page["warnings"],
                ".at as it is stored, and that holds a time as unix_milliseconds",
            );
        }
    }
}

#[test]
fn a_reply_warns_where_it_could_mislead_and_only_there() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t AS {} SELECT i, iif(i = 4012, '14/03/2026', '2026-03-14') AS day, iif(i < 49990, i, '') AS late FROM n;
        CREATE VIEW v AS SELECT late FROM t",
        numbers(50_000)
    ));
    let mut server = scratch.serve("");
    for (sql, part) in [
        ("SELECT avg(late) FROM v", "t.late as it is stored"),
        ("SELECT * FROM t LIMIT 1", ""),
        ("SELECT count(*) FROM t WHERE day > DATE(date('now'), 'start of week')", "gives NULL"),
        (
            "SELECT strftime('%Y', day) AS y, count(*) FROM t GROUP BY y",
            "gives NULL for '14/03/2026'",
        ),
        ("SELECT 13442732464404493", "written as a string"),
        (
            "SELECT count(*), max(i), date(NULL), date(), date(min(day), '+1 day') IS 0, 'late' FROM t WHERE i < 9",
            "",
        ),
    ] {
        let page = server.query(sql);
        assert!(
            page["warnings"].to_string().contains(part)
                && page.get("warnings").is_some() != part.is_empty(),
            "{sql}: {page}"
        );
    }
    for tool in ["query_database", "explain_query", "list_tables"] {
        assert_has(
            &server.ok(tool, json!({ "sql": "SELECT 1", "databse": "x" }))["warnings"],
            "databse",
        );
    }
}

#[test]
fn a_warning_is_about_the_column_that_the_query_reads() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE runs AS {} SELECT 1773500966000 + i AS started, iif(i % 1000 = 777, 1773500966000, NULL) AS cancelled_at,
            '$1,' || (100 + i % 900) || '.50' AS price FROM n;
        CREATE TABLE jobs AS SELECT '2026-03-14 15:09:26' AS started; CREATE VIEW renamed AS SELECT started AS t FROM runs;
        CREATE VIEW readable AS SELECT datetime(started / 1000, 'unixepoch') AS started FROM runs",
        numbers(5000)
    ));
    for mut server in every_way(&scratch, "runs") {
        for (sql, part) in [
            ("SELECT date(t) FROM renamed", "datetime(t / 1000"),
            ("SELECT date(cancelled_at) FROM runs", "unix_milliseconds"),
            ("SELECT count(*) FROM jobs WHERE started > '2026-03-14T00:00:00'", "has a T"),
            ("SELECT count(*) FROM jobs WHERE started > '2026-03-14 00:00:00'", ""),
            ("SELECT max(started) FROM readable", ""),
            ("SELECT max(j.started) FROM jobs j, runs", ""),
        ] {
            let warnings = server
                .query(sql)
                .get("warnings")
                .map(|all| all.to_string().replace("nullif(to_number(t), 0)", "t"));
            assert!(
                warnings.is_some() != part.is_empty()
                    && warnings.iter().all(|all| all.contains(part)),
                "{sql}: {warnings:?}"
            );
        }
        let price =
            server.ok("describe_table", json!({ "table": "runs" }))["columns"][2]["storage"]["sql"]
                .clone();
        assert_eq!(
            server.rows(&format!("SELECT max({}) FROM runs", price.as_str().unwrap())),
            json!([[1999.5]])
        );
    }
    let mut server = scratch.serve("");
    server.query("SELECT date(started) FROM runs");
    scratch.execute("UPDATE runs SET started = started / 1000");
    eventually("the judgement follows the data", || {
        server.query("SELECT date(started) FROM runs").to_string().contains("unix_seconds")
    });
}

#[test]
fn a_likely_join_repeats_no_row_and_a_search_reads_json_escapes() {
    let scratch = Scratch::with(
        r#"CREATE TABLE orders (tenant, id, PRIMARY KEY (tenant, id)); INSERT INTO orders VALUES (1, 1), (2, 1);
        CREATE TABLE visits (id INTEGER PRIMARY KEY, who, raw); INSERT INTO visits VALUES (1, '"M\u00fcller"', x'00');
        CREATE TABLE lines (visit_id INTEGER PRIMARY KEY, order_id, visits); INSERT INTO lines VALUES (1, 1, 1);
        CREATE TABLE notes (id INTEGER PRIMARY KEY, parent_id, parent_type, external_visit_id); INSERT INTO notes VALUES (1, 1, 'visit', 1)"#,
    );
    let mut server = scratch.serve("access.tools = ['get_database_schema', 'search_values']");
    assert_eq!(
        server.ok("get_database_schema", json!({}))["likely_relationships"],
        json!(["lines.visit_id -> visits.id"])
    );
    assert_eq!(
        server.ok("search_values", json!({ "text": "muller" }))["matches"][0]["column"],
        "who"
    );
    assert_has(&server.ok("search_values", json!({ "text": "zebra" }))["warnings"], "BLOB");
}

#[test]
fn a_profile_of_a_large_table_sees_all_over_it() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, kind, {}); {} INSERT INTO t (id, kind) SELECT i, iif(i > 90000, 'late', 'early') FROM n",
        (0..398).map(|n| format!("c{n}")).collect::<Vec<_>>().join(", "),
        numbers(100_000)
    ));
    scratch.execute("CREATE VIEW keyless AS SELECT * FROM t");
    let mut server = scratch.serve("limits.timeout_ms = 600000\nlimits.max_reply_bytes = 600");
    for table in ["t", "keyless"] {
        let profile = server.ok("profile_table", json!({ "table": table }));
        let rest = server.ok("profile_table", json!({ "table": table, "offset": 1 }));
        let [id, kind] = [&profile["columns"][0], &rest["columns"][0]];
        assert_eq!(
            json!([profile["complete"], id["max"], id["exactRange"], kind["top"][1][0]]),
            json!([false, 100_000, true, "late"])
        );
    }
}

#[test]
fn an_amount_in_the_other_notation_is_not_read_as_a_hundred_times_as_much() {
    for (usual, stray) in [("$72.26", "12,50 €"), ("$72.26", "0,125"), ("72,26", "12.50")] {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE t (fee TEXT); {} INSERT INTO t SELECT iif(i = 1, '{stray}', '{usual}') FROM n",
            numbers(50)
        ));
        let mut server = scratch.serve("");
        let column = server.ok("describe_table", json!({ "table": "t" }))["columns"][0].take();
        let sql = column["storage"]["sql"].as_str().unwrap();
        assert_eq!(
            server.rows(&format!("SELECT DISTINCT {sql} FROM t ORDER BY 1")),
            json!([[null], [72.26]])
        );
    }
}

#[test]
fn the_advice_on_a_view_uses_the_view_s_names() {
    let scratch = Scratch::with(
        "CREATE TABLE t (created); INSERT INTO t VALUES (795000000); CREATE VIEW v AS SELECT created AS born FROM t",
    );
    let warnings = scratch.serve("").query("SELECT date(born) FROM v")["warnings"].to_string();
    assert!(warnings.contains("datetime(born, ") && !warnings.contains("(created"), "{warnings}");
}

#[test]
fn the_tools_read_a_column_as_what_it_holds() {
    let scratch = Scratch::with(&format!(
        r#"CREATE TABLE bat AS {n} SELECT i AS id, iif(i < 3000, '', CAST(i % 20 AS TEXT)) AS sf, iif(i < 3000, '', CAST(i % 30 AS TEXT)) AS hb,
            NULL AS unused, iif(i = 3333, 1, NULL) AS rare, json_object('kind', i, iif(i % 2, 'odd', 'kind'), 1) AS doc FROM n;
        CREATE TABLE m (applied_at INT); INSERT INTO m VALUES (1665395386); {} INSERT INTO m SELECT (1700000000 + i) * 1000000 FROM n;
        CREATE TABLE letters AS SELECT printf('%.*c', 900, 'é') || ' Kettle ' || printf('%.*c', 900, 'y') AS body"#,
        numbers(12),
        n = numbers(4000)
    ));
    for mut server in every_way(&scratch, "bat") {
        let sf = server.ok("profile_table", json!({ "table": "bat" }))["columns"][1].take();
        assert_eq!(
            json!([sf["min"], sf["max"], sf["storage"]["kind"]]),
            json!([0, 19, "number_text"])
        );
        let applied = server.ok("describe_table", json!({ "table": "m" }))["columns"][0]["storage"]
            ["sql"]
            .take();
        let years = server
            .rows(&format!("SELECT DISTINCT substr({}, 1, 4) FROM m", applied.as_str().unwrap()));
        assert_eq!(years, json!([["2022"], ["2023"]]));
    }
    let mut server = scratch.serve("");
    let line = server.ok("summarize_database", json!({}))["tables"][0].take();
    assert_has(
        &line,
        "hb [number_text: as sf], unused [always NULL], rare, doc [json: sampled keys kind, odd]",
    );
    assert_has(
        &server.ok("search_values", json!({ "text": "kettle" }))["matches"][0]["values"][0]["text"],
        "é Kettle y",
    );
}

#[test]
fn joins_are_suggested_by_shared_names_and_across_files() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE People AS {n} SELECT 'p' || i AS playerID, 'n' AS name FROM n;
        CREATE TABLE Batting AS {n} SELECT 'p' || (i / 3 + 1) AS playerID, i % 3 + 1 AS store_id FROM n",
        n = numbers(300)
    ));
    let other = Scratch::with(
        "CREATE TABLE stores (id INTEGER PRIMARY KEY); INSERT INTO stores VALUES (1), (2), (3)",
    );
    let mut server = scratch.serve(&format!("databases.crm.path = {:?}", other.db));
    assert_eq!(
        server.ok("get_database_schema", json!({}))["likely_relationships"],
        json!(["Batting.playerID -> People.playerID", "Batting.store_id -> crm.stores.id"])
    );
    assert_has(&server.ok("summarize_database", json!({}))["tables"][0], "likely -> crm.stores.id");
}

#[test]
fn a_reading_makes_no_missing_value_zero_and_says_what_it_leaves_out() {
    let cases = [
        ("size", "i", "'5+'", json!(1)),
        ("price", "'$' || i", "'call us'", json!(1)),
        ("paid", "iif(i % 2, 'yes', 'y')", "'NA'", json!(1)),
        ("day", "(i + 12) || '/03/2015'", "'31/02/2015'", json!("2015-03-13")),
        ("created_at", "1773446400 + i * 86400", "'NA'", json!("2026-03-15")),
    ];
    for (name, usual, stray, least) in cases {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE t ({name} TEXT); {} INSERT INTO t SELECT {usual} FROM n UNION ALL SELECT {stray}",
            numbers(18)
        ));
        let mut server = scratch.serve("");
        let column = server.ok("describe_table", json!({ "table": "t" }))["columns"][0].take();
        let sql = column["storage"]["sql"].as_str().unwrap();
        let read = server.rows(&format!("SELECT min({sql}), count({sql}) FROM t"));
        assert_eq!(read, json!([[least, 18]]), "{sql}");
        let note = format!("The conversion gives NULL for {stray}.");
        assert_eq!(column["storage"]["note"], note);
        assert_has(&server.ok("summarize_database", json!({}))["tables"][0], &note);
    }
}

#[test]
fn a_profile_counts_the_values_that_its_range_leaves_out() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t (size TEXT); {} INSERT INTO t SELECT iif(i = 700, '900+', i = 9, NULL, i % 50) FROM n",
        numbers(5000)
    ));
    let column =
        scratch.serve("").ok("profile_table", json!({ "table": "t" }))["columns"][0].take();
    assert_eq!(column["max"], 49);
    assert_has(&column["storage"]["note"], "min and max leave out 1 of its values");
}

#[test]
fn small_numbers_confirm_no_vague_name_and_a_shared_name_needs_one_unique_side() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE encounter_slots AS {n} SELECT i AS id, i AS rank FROM n;
        CREATE TABLE stores AS {n} SELECT i AS id FROM n;
        CREATE TABLE monsters AS {n} SELECT 1 + i % 2 AS slot, 1 + i % 2 AS slot_id, 1 + i % 5 AS rank,
            1 + i % 2 AS store_id FROM n;
        CREATE TABLE airlines AS {n} SELECT i AS line, 'c' || i AS carrier, 'n' || i AS name FROM n;
        CREATE TABLE flights AS {n} SELECT 'c' || (1 + i % 7) AS carrier, 'n' || i AS name FROM n;
        CREATE TABLE parcels AS {n} SELECT 'ups' || (i % 7) AS carrier FROM n",
        n = numbers(50)
    ));
    assert_eq!(
        scratch.serve("").ok("get_database_schema", json!({}))["likely_relationships"],
        json!(["flights.carrier -> airlines.carrier", "monsters.store_id -> stores.id"])
    );
}
