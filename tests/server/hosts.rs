use std::{
    fs,
    io::{BufRead, BufReader, ErrorKind, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    time::Duration,
};

use crate::support::*;

fn line(id: u64, method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string() + "\n"
}

fn query(sql: &str) -> Value {
    json!({ "name": "query_database", "arguments": { "sql": sql } })
}

#[test]
fn the_tool_list_is_small_flat_and_true() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    let listed = server.request("tools/list", json!({}));
    assert!(listed.to_string().len() < 10_500, "{}", listed.to_string().len());
    for tool in listed["result"]["tools"].as_array().unwrap() {
        let fields = tool["inputSchema"]["properties"].as_object().unwrap();
        assert!(
            fields
                .values()
                .all(|field| field["type"].is_string() && field.as_object().unwrap().len() == 2)
        );
        assert_eq!(
            tool["annotations"],
            json!({ "readOnlyHint": true, "destructiveHint": false, "openWorldHint": false })
        );
        let reply = server.ok(
            tool["name"].as_str().unwrap(),
            json!({ "sql": "SELECT * FROM customers", "table": "orders", "text": "a" }),
        );
        let schema = &tool["outputSchema"];
        assert!(
            reply.as_object().unwrap().keys().all(|key| schema["properties"].get(key).is_some())
        );
        assert!(
            schema["required"]
                .as_array()
                .unwrap()
                .iter()
                .all(|key| reply.get(key.as_str().unwrap()).is_some())
        );
    }
}

#[test]
fn the_longest_description_still_fits_the_instructions() {
    let scratch = Scratch::shop();
    let mut server = Server::without_handshake(
        &mut scratch.command(&format!("database.description = '{}'", "x".repeat(1000))),
    );
    assert!((1000..=2048).contains(&server.handshake()["instructions"].as_str().unwrap().len()));
}

#[test]
fn every_protocol_revision_is_served() {
    let scratch = Scratch::shop();
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let (mut server, mut hello) =
            (Server::without_handshake(&mut scratch.command("")), hello());
        hello["protocolVersion"] = revision.into();
        assert_eq!(server.request("initialize", hello)["result"]["protocolVersion"], revision);
        assert_eq!(server.rows("SELECT 1"), json!([[1]]));
    }
    let (mut server, mut call) =
        (Server::without_handshake(&mut scratch.command("")), query("SELECT 1"));
    call["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    assert_has(
        server.request("server/discover", json!({ "_meta": call["_meta"] })),
        "Read-only access",
    );
    let result = &server.request("tools/call", call)["result"];
    assert_eq!(
        (&result["resultType"], &result["structuredContent"]["rows"]),
        (&json!("complete"), &json!([[1]]))
    );
}

#[test]
fn a_malformed_argument_is_named() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for (name, value) in [
        ("limit", json!(1.5)),
        ("limit", json!([])),
        ("offset", json!("-1")),
        ("includeTotal", json!("yes")),
        ("sql", json!(1)),
        ("sql", Value::Null),
    ] {
        let mut arguments = json!({ "sql": "SELECT 1" });
        arguments[name] = value;
        let error = &server.call("query_database", arguments)["error"];
        assert_eq!(error["code"], "INVALID_ARGUMENT");
        assert_has(&error["message"], name);
    }
    assert_eq!(
        server.ok("query_database", json!({ "sql": "SELECT 1", "limit": 1e30 }))["limit"],
        500
    );
}

#[test]
fn every_request_gets_a_reply_however_broken() {
    let scratch = Scratch::shop();
    let mut server = Server::without_handshake(&mut scratch.command(""));
    for noise in [
        &b"\xff\xfe"[..],
        b"[]",
        b"7",
        b"{}",
        br#"{"jsonrpc":"2.0","id":1,"result":{}}"#,
        br#"{"jsonrpc":"2.0","method":7}"#,
    ] {
        server.write(noise);
    }
    assert_has(server.request("initialize", json!({})), "protocolVersion");
    server.handshake();
    let call = |arguments: &str| {
        format!(
            r#""method":"tools/call","params":{{"name":"query_database","arguments":{arguments}}}"#
        )
    };
    let long = call(&format!(r#"{{"id":5,"sql":"{}"}}"#, "x".repeat(3 << 20)));
    for (request, cause) in [
        (format!(r#"{{"jsonrpc":"2.0","id":99,{long}}}"#), "limit of 1048576 bytes"),
        (format!(r#"{{{long},"jsonrpc":"2.0","id":99}}"#), "limit of 1048576 bytes"),
        (format!(r#"{{"jsonrpc":"2.0",{},"id":99}}"#, call(r#"{"sql":"\ud800"}"#)), "not JSON"),
        (format!(r#"{{"jsonrpc":"2.0","id":99,{}}}"#, call(&"[".repeat(9000))), "not JSON"),
        (format!(r#"{{"jsonrpc":"2.0","id":99,{}}}"#, r#""method":"tools/call""#), "malformed"),
        (line(99, "tools/call", json!({ "name": "query" })), "Did you mean query_database?"),
        (format!("\u{feff}{}", line(99, "no/such", Value::Null)), "no/such"),
        (r#"{"id":99}"#.into(), "not a request"),
    ] {
        server.write(request);
        assert_has(&server.reply(99)["error"]["message"], cause);
    }
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
}

#[test]
fn a_slow_call_reports_progress_blocks_nobody_and_ends_when_cancelled() {
    let scratch = Scratch::shop();
    let (mut server, mut call) = (scratch.serve("limits.timeout_ms = 600000"), query(ENDLESS));
    call["_meta"] = json!({ "progressToken": "slow" });
    let id = server.send("tools/call", call);
    let worker = server.busy_worker();
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
    while server.notifications.len() < 2 {
        server.read_one();
    }
    assert_eq!(
        (
            &server.notifications[1]["params"]["progressToken"],
            &server.notifications[1]["params"]["progress"]
        ),
        (&json!("slow"), &json!(2.0))
    );
    server.cancel(id);
    eventually("the worker has ended", || !is_alive(worker));
}

#[test]
fn waiting_calls_are_bounded_and_their_wait_counts() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("limits.workers = 1\nlimits.timeout_ms = 600000");
    let slow = server.start_query(ENDLESS);
    server.busy_worker();
    let waiting: Vec<u64> = (0..513).map(|n| server.start_query(&format!("SELECT {n}"))).collect();
    assert_eq!(server.body(waiting[512])["error"]["code"], "RESOURCE_LIMIT");
    server.cancel(slow);
    for (n, &id) in waiting[..512].iter().enumerate() {
        assert_eq!(server.body(id)["rows"], json!([[n]]));
    }

    // One after the other, these would outlast the test's patience.
    let mut server = scratch.serve("limits.workers = 1\nlimits.timeout_ms = 500");
    let last = (0..200).map(|_| server.start_query(ENDLESS)).last().unwrap();
    assert_eq!(server.body(last)["error"]["code"], "QUERY_TIMEOUT");
}

#[test]
fn files_work_as_stdio_and_the_end_of_input_answers_every_call() {
    let scratch = Scratch::shop();
    let (input, output) = (scratch.root.join("in"), scratch.root.join("out"));
    let requests = [
        line(1, "initialize", hello()),
        line(2, "tools/call", query(ENDLESS)),
        line(3, "tools/call", query("SELECT 6 * 7")),
    ];
    fs::write(&input, requests.concat().trim_end()).unwrap();
    let status = scratch
        .command("")
        .stdin(fs::File::open(input).unwrap())
        .stdout(fs::File::create(&output).unwrap())
        .status();
    assert!(status.unwrap().success());
    let replies = fs::read_to_string(output).unwrap();
    assert_eq!(replies.lines().count(), 3);
    assert_has(&replies, "[[42]]");
    assert_has(&replies, "server is ending");
}

#[test]
fn a_host_on_a_socket_that_stops_reading_is_held_back_and_loses_nothing() {
    let scratch = Scratch::shop();
    let (mut host, servers_end) = UnixStream::pair().unwrap();
    let end = || OwnedFd::from(servers_end.try_clone().unwrap());
    let mut child = scratch.command("").stdin(end()).stdout(end()).spawn().unwrap();
    drop(servers_end);
    host.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    host.write_all(line(0, "initialize", hello()).as_bytes()).unwrap();
    let mut sent = 1;
    let stalled = loop {
        match host
            .write_all(line(sent, "tools/call", query("SELECT hex(zeroblob(15000))")).as_bytes())
        {
            Ok(()) => sent += 1,
            Err(cause) => break cause.kind(),
        }
        assert!(sent < 200_000, "the server never stopped reading");
    };
    assert_eq!(stalled, ErrorKind::WouldBlock);
    assert!(kibibytes(children(child.id(), FRONT)[0], "VmHWM") < 150 << 10);
    host.set_read_timeout(Some(PATIENCE)).unwrap();
    let id = |line: std::io::Result<String>| {
        serde_json::from_str::<Value>(&line.unwrap()).unwrap()["id"].as_u64().unwrap()
    };
    let mut ids: Vec<u64> = BufReader::new(&host).lines().take(sent as usize).map(id).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..sent));
    drop(host);
    assert!(child.wait().unwrap().success());
}
