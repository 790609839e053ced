//! Callers with a token: what each gets, and that none touches another.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::fs::FileExt,
};

use super::service::*;
use crate::support::*;

#[test]
fn each_has_their_own_rows_name_and_budget_whatever_the_request_says() {
    let mut service =
        Service::start(&with_tokens([("a", 1), ("b", 2), ("c", 1)]), "limits.session_bytes = 2000");
    assert_eq!(
        ["a", "b"].map(|name| service.outcome(name, LABELS)),
        [json!([["one"]]), json!([["two"]])]
    );
    let asking = call(
        "query_database",
        json!({ "sql": "SELECT label FROM sales WHERE :tenant", "params": { "tenant": 2 } }),
    );
    assert_eq!(
        service.ask(&token("c"), &asking, &[("/mcp", "/mcp?tenant=2")]).outcome(),
        json!([["one"]])
    );

    assert_eq!(service.outcome("a", "SELECT hex(zeroblob(1500))"), "POLICY_DENIED");
    service.write(&with_tokens([("a", 2), ("c", 1)]), "limits.session_bytes = 2001");
    service.reload();
    assert_eq!(
        ["a", "c"].map(|name| service.outcome(name, LABELS)),
        [json!("POLICY_DENIED"), json!([["one"]])]
    );

    service.stop();
    let calls = Value::from(service.records("call"));
    assert_eq!(
        pluck(&calls, "caller"),
        json!(["a", "b", "c", "a", "a", "c"].map(|name| format!("token:{name}")))
    );
    assert_eq!((&calls[0]["role"], &calls[0]["tables"]), (&json!("support"), &json!(["sales"])));
    assert_eq!(service.records("start")[1]["variables"], json!({ "tenant": 1 }));
    assert_eq!(service.records("start").len(), service.records("stop").len());
    let log = service.scratch.root.join("data/log");
    assert_eq!(run(bare_command(BINARY).args(["audit", "verify"]).arg(log)).status, 0);
}

#[test]
fn each_request_on_a_kept_connection_goes_by_its_own_token_and_the_rules_in_force() {
    let service =
        Service::start(&with_tokens([("a", 1), ("b", 2)]), "limits.max_reply_bytes = 200000");
    let connection = service.connect();
    let ask = |name, sql| {
        Service::send_on(&connection, &token(name), &query(sql), &[("close", "keep-alive")]);
        Reply::next_on(&connection)
    };
    let labels =
        ["a", "a", "b", "a", "b", "b"].map(|name| ask(name, LABELS).outcome()[0][0].clone());
    assert_eq!(labels, ["one", "one", "two", "one", "two", "two"]);
    let large = ask("b", "SELECT hex(zeroblob(1000)) FROM generate_series(1, 60)");
    assert!(large.body.len() > 200_000 && large.outcome().as_array().unwrap().len() == 60);
    assert_eq!(ask("b", LABELS).outcome(), json!([["two"]]));
    service.write(&with_tokens([("a", 1), ("b", 1)]), "limits.max_reply_bytes = 200000");
    service.reload();
    assert_eq!(ask("b", LABELS).outcome(), json!([["one"]]));
    assert_has(ask("c", LABELS).head, "connection: close");
}

#[test]
fn one_callers_records_cannot_fill_the_disk() {
    let service =
        Service::start(&format!("limits.log_mib = 1\n{}", with_tokens([("a", 1), ("b", 1)])), "");
    let long_call = call("query_database", json!({ "unknown": "\u{7f}".repeat(200_000) }));
    let outcomes = [(); 3].map(|()| service.ask(&token("a"), &long_call, &[]).outcome());
    assert_eq!(outcomes, ["INVALID_ARGUMENT", "POLICY_DENIED", "POLICY_DENIED"]);
    assert_eq!(
        (service.outcome("b", LABELS), service.records("call").len()),
        (json!([["one"]]), 2)
    );
}

#[test]
fn a_reply_is_the_line_that_stdio_gives() {
    let service = Service::start(&with_tokens([("a", 1)]), "");
    let sql = "SELECT label, char(8232), 9007199254740993, 1.0 FROM sales";
    let reply = service.ask(&token("a"), &query(sql), &[]);
    let mut command = bare_command(BINARY);
    let mut stdio = Server::start(
        command
            .arg("--policy")
            .arg(service.scratch.root.join("support.toml"))
            .args(["--set", "tenant=1"]),
    );
    let id = stdio.start_query(sql);
    assert_eq!(reply.body.parse::<Value>().unwrap()["result"], stdio.reply(id)["result"]);
    assert!(
        reply
            .body
            .contains(&stdio.ok("query_database", json!({ "sql": sql }))["columns"].to_string())
    );
    assert!(
        reply.body.contains(&format!("\"structuredContent\":{}", stdio.text))
            && !reply.body.contains('\u{2028}')
    );
}

#[test]
fn no_reply_depends_on_another_tenants_rows() {
    let [one, other] = ["'two'", "12), (2, NULL), (3, 'one'"].map(|withheld| {
        let service = Service::prepare(&SALES.replace("'two'", withheld), &with_tokens([("a", 1), ("b", 2)]), "").started();
        let arguments = json!({ "sql": "SELECT *, rowid FROM sales WHERE label <> 'two'", "table": "sales", "text": "o" });
        let tools = ["query_database", "explain_query", "profile_table", "describe_table", "search_values", "summarize_database"];
        tools.map(|tool| ["b", "a"].map(|name| service.ask(&token(name), &call(tool, arguments.clone()), &[]).body))
    });
    assert!(
        one.iter()
            .zip(&other)
            .all(|(one, other)| one[1] == other[1] && one[1].contains("structuredContent"))
    );
    assert_ne!(one[0][0], other[0][0]);
}

#[test]
fn a_slow_query_reports_progress_holds_up_nobody_else_and_ends_with_its_connection() {
    let service = Service::start(&with_tokens([("a", 1), ("b", 1)]), "limits.workers = 1");
    let with_progress = query(ENDLESS).replace("\"name\"", r#""_meta":{"progressToken":7},"name""#);
    let slow = service.send(&token("a"), &with_progress, &[]);
    assert!(
        BufReader::new(&slow).lines().any(|line| line.unwrap().contains("notifications/progress"))
    );
    let queued: Vec<_> = (0..63).map(|_| service.send(&token("a"), &query(ENDLESS), &[])).collect();
    eventually("the share is used up", || {
        service.ask(&token("a"), r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#, &[]).status == 429
    });
    assert_eq!(service.outcome("b", LABELS), json!([["one"]]));
    drop((slow, queued));
    eventually("the caller is served again", || service.outcome("a", LABELS) == json!([["one"]]));
    assert!(service.records("call").iter().any(|record| record["outcome"] == "cancelled"));
}

#[test]
fn a_request_and_a_reply_that_overfill_the_socket_to_the_front_arrive_whole() {
    let limits = "limits.max_reply_bytes = 1000000\nlimits.max_cell_bytes = 1000000";
    let service = Service::start(&with_tokens([("a", 1)]), limits);
    let padded = query("SELECT hex(zeroblob(300000))") + &" ".repeat(900_000);
    let rows = service.ask(&token("a"), &padded, &[]).outcome();
    assert!(rows == json!([["0".repeat(600_000)]]), "{:.300}", rows.to_string());
}

#[test]
fn a_result_after_progress_is_whole() {
    let service =
        Service::start(&with_tokens([("a", 1)]), "limits.timeout_ms = 1200\nlimits.workers = 1");
    let with_progress =
        |sql| query(sql).replace("\"name\"", r#""_meta":{"progressToken":7},"name""#);
    let slow = service.send(&token("a"), &with_progress(ENDLESS), &[]);
    assert_eq!(Reply::read(slow).unwrap().outcome(), "QUERY_TIMEOUT");

    service.write(&with_tokens([("a", 1)]), "limits.workers = 1");
    service.reload();
    let slow = service.send(&token("a"), &query(ENDLESS), &[]);
    service.await_a_busy_worker();
    let mut events = BufReader::new(service.send(&token("a"), &with_progress(LABELS), &[]))
        .lines()
        .map(Result::unwrap);
    assert!(events.any(|line| line.contains("notifications/progress")));
    drop(slow);
    assert!(events.any(|line| line.starts_with("data: ")
        && line.contains(r#""structuredContent":{"columns":["label"]"#)));
}

fn memory_holds(pid: u32, text: &str) -> bool {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines().filter(|line| line.contains(" rw-")).any(|line| {
        let [start, end] = [0, 1]
            .map(|at| u64::from_str_radix(line.split(['-', ' ']).nth(at).unwrap(), 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).is_ok()
            && String::from_utf8_lossy(&bytes).contains(text)
    })
}

#[test]
fn those_who_see_the_same_share_a_copy_and_each_process_holds_only_its_own() {
    let service = Service::start(&with_tokens([("a", 1), ("b", 1), ("c", 2)]), "");
    service.outcome("a", LABELS);
    let one = service.bytes_of_copies();
    service.outcome("b", LABELS);
    assert!(one > 0 && service.bytes_of_copies() == one);
    service.outcome("c", LABELS);
    assert_eq!((service.children(SUPERVISOR).len(), service.children(FRONT).len()), (2, 3));

    let (http, clerk) = (service.children(HTTP)[0], service.children(CLERK)[0]);
    assert!(memory_holds(service.id(), "data.example.com"), "the search can find a text");
    for pid in service.processes().into_iter().filter(|&pid| pid != service.id()) {
        let held: Vec<String> = descriptors(pid).into_iter().map(|(_, target)| target).collect();
        let holds = |part: &str| held.iter().any(|target| target.contains(part));
        assert_eq!(
            (status(pid, "Seccomp"), holds("data/log")),
            ("2".into(), pid == clerk),
            "{held:?}"
        );
        assert!(pid == http || !memory_holds(pid, &token("a")));
        if pid == http || status(pid, "Name") == FRONT {
            assert!(!holds("data") && !holds("memfd"), "{held:?}");
        }
    }
}
