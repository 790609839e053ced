//! The rules of JSON-RPC and of each revision of MCP.

use crate::support::*;

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

fn query(sql: &str) -> Value {
    json!({ "name": "query_database", "arguments": { "sql": sql } })
}

fn stateless(mut params: Value) -> Value {
    params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    params
}

fn speaking(revision: &str, scratch: &Scratch) -> Server {
    let mut server = Server::without_handshake(&mut scratch.command("limits.timeout_ms = 600000"));
    let mut hello = hello();
    hello["protocolVersion"] = revision.into();
    server.request("initialize", hello);
    server
}

/// The next line that is no reply to a numeric id.
fn answer_to(server: &mut Server, message: Value) -> Value {
    server.write(message.to_string());
    while server.notifications.is_empty() {
        server.read_one();
    }
    server.notifications.remove(0)
}

#[test]
fn stateless_requests_and_a_handshake_mix_in_any_order() {
    let scratch = Scratch::shop();
    let mut server = Server::without_handshake(&mut scratch.command(""));
    for _ in 0..2 {
        let early = &server.request("tools/call", query("SELECT 1"))["error"];
        assert_eq!(early["code"], -32602);
        assert_has(&early["message"], "initialize first");
        assert_eq!(
            server.request("tools/call", stateless(query("SELECT 1")))["result"]["resultType"],
            "complete"
        );
    }
    server.handshake();
    assert_eq!(server.rows("SELECT 2"), json!([[2]]));
    assert_eq!(server.request("ping", json!({}))["result"], json!({}));
    assert_eq!(
        server.request("tools/call", stateless(query("SELECT 1")))["result"]["resultType"],
        "complete"
    );
    assert_eq!(server.request("tools/call", query("SELECT 1"))["result"].get("resultType"), None);
}

#[test]
fn only_a_stateless_result_names_the_server_and_says_how_long_to_keep_the_tools() {
    let scratch = Scratch::shop();
    // Asked for in a handshake, this revision is answered with an older one.
    let mut server = speaking("2026-07-28", &scratch);
    for (method, params) in [
        ("tools/list", json!({})),
        ("tools/call", query("SELECT 1")),
        ("tools/call", query("SELEC")),
    ] {
        let plain = &server.request(method, params.clone())["result"];
        assert_eq!(["_meta", "ttlMs", "resultType"].map(|key| plain.get(key)), [None; 3]);
        assert_eq!(
            server.request(method, stateless(params))["result"]["_meta"][SERVER_INFO]["name"],
            "shop-sql-mcp"
        );
    }
    let list = &server.request("tools/list", stateless(json!({})))["result"];
    assert_eq!((&list["ttlMs"], &list["cacheScope"]), (&json!(600_000), &json!("private")));
}

#[test]
fn a_stateless_call_reports_progress() {
    let scratch = Scratch::shop();
    let (mut server, mut call) =
        (Server::without_handshake(&mut scratch.command("")), stateless(query(ENDLESS)));
    call["_meta"]["progressToken"] = "slow".into();
    assert_eq!(
        answer_to(&mut server, request("call", "tools/call", call))["method"],
        "notifications/progress"
    );
}

#[test]
fn every_tool_has_a_title_and_the_whole_list_stays_small() {
    let scratch = Scratch::shop();
    let mut server = Server::start(bare_command(BINARY).arg("--db").arg(&scratch.db));
    let list = server.request("tools/list", stateless(json!({})));
    assert!(list.to_string().len() < 10_500, "{}", list.to_string().len());
    let mut server = scratch.serve(
        "access.tools = ['list_tables']\nqueries.top_10_customers = { description = 'x', sql = 'SELECT 1' }",
    );
    let list = server.request("tools/list", json!({}));
    assert_eq!(
        pluck(&list["result"]["tools"], "title"),
        json!(["List tables", "Top 10 customers"])
    );
}

#[test]
fn a_bad_envelope_and_bad_params_each_have_their_code() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for (method, params) in
        [("ping", json!({})), ("tools/call", query("SELECT 1")), ("initialize", hello())]
    {
        for (key, value, code) in [
            ("id", Value::Null, -32600),
            ("id", json!(1.5), -32600),
            ("id", json!(true), -32600),
            ("id", json!({ "id": 1 }), -32600),
            ("jsonrpc", json!("1.0"), -32600),
            ("jsonrpc", json!(2.0), -32600),
            ("method", json!(7), -32600),
            ("params", json!("x"), -32602),
            ("params", json!({ "_meta": 7 }), -32602),
        ] {
            let mut message = request("mine", method, params.clone());
            message[key] = value;
            let reply = answer_to(&mut server, message.clone());
            assert_eq!(reply["error"]["code"], code, "{message}");
            assert_eq!(reply.get("id"), (key != "id").then_some(&json!("mine")), "{message}");
        }
    }
    for cursor in [json!("next"), json!(7), json!({})] {
        assert_eq!(
            server.request("tools/list", json!({ "cursor": cursor }))["error"]["code"],
            -32602
        );
    }
    for none in [Value::Null, json!("")] {
        assert!(
            server.request("tools/list", json!({ "cursor": none }))["result"]["tools"].is_array()
        );
    }
}

#[test]
fn a_batch_gets_one_line_with_a_reply_for_each_request() {
    let scratch = Scratch::shop();
    let mut server = speaking("2025-03-26", &scratch);
    let initialized = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    // Nothing answers this one, or the next would not be the first line.
    server.write(json!([initialized]).to_string());
    let batch = json!([
        request(1, "tools/call", query("SELECT 6 * 7")),
        initialized,
        request(2, "ping", json!({})),
        request(2, "ping", json!({})),
        request(3, "no/such", json!({})),
        request(4, "initialize", hello()),
        [],
    ]);
    let replies = answer_to(&mut server, batch);
    let outcome = |reply: &Value| format!("{} {}", reply["id"], reply["error"]["code"]);
    let mut outcomes: Vec<String> = replies.as_array().unwrap().iter().map(outcome).collect();
    outcomes.sort();
    assert_eq!(outcomes, ["1 null", "2 -32600", "2 null", "3 -32601", "4 -32600", "null -32600"]);
    assert_has(&replies, r#""rows":[[42]]"#);
    assert_eq!(answer_to(&mut server, json!([]))["error"]["code"], -32600);

    for revision in ["2024-11-05", "2025-06-18"] {
        let refusal =
            answer_to(&mut speaking(revision, &scratch), json!([request(1, "ping", json!({}))]));
        assert_eq!(refusal["error"]["code"], -32600);
    }
}

#[test]
fn a_slow_batch_blocks_nobody_holds_a_bounded_number_of_replies_and_ends_when_cancelled() {
    let scratch = Scratch::shop();
    let mut server = speaking("2025-03-26", &scratch);
    let pings = |ids: std::ops::Range<u64>| ids.map(|id| request(id, "ping", json!({})));
    let slow: Value =
        pings(1000..1200).chain([request("slow", "tools/call", query(ENDLESS))]).collect();
    server.write(slow.to_string());
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
    assert_has(
        &answer_to(&mut server, pings(2000..2056).collect())["error"]["message"],
        "256 messages",
    );
    assert_eq!(answer_to(&mut server, pings(2000..2055).collect()).as_array().unwrap().len(), 55);
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": "slow" } });
    assert_eq!(answer_to(&mut server, cancel).as_array().unwrap().len(), 200);
    assert_eq!(answer_to(&mut server, pings(2000..2256).collect()).as_array().unwrap().len(), 256);
}
