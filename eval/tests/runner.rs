//! The real runner and the real server, with a scripted model on a loopback port.

use std::{fs, os::unix::fs::PermissionsExt, process::Command, sync::Arc, thread};

use serde_json::{Value, json};

struct Ran {
    passed: bool,
    report: String,
    requests: Vec<Value>,
}

/// `script` gets each request and its number, and gives a status and a body.
fn run(
    tasks: &[&str],
    variables: &[(&str, &str)],
    script: impl Fn(usize, &Value) -> (u16, Value) + Send + 'static,
) -> Ran {
    let api = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
    let (url, listening) = (format!("http://{}/", api.server_addr()), Arc::clone(&api));
    let model = thread::spawn(move || {
        let answer = |(number, mut request): (usize, tiny_http::Request)| {
            let has = |name, value: &str| {
                request.headers().iter().any(|h| h.field.equiv(name) && h.value == value)
            };
            assert!(
                request.url() == "/v1/messages"
                    && has("authorization", "Bearer key")
                    && has("anthropic-version", "2026-10-21")
            );
            let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
            let (status, reply) = script(number, &body);
            let response =
                tiny_http::Response::from_string(reply.to_string()).with_status_code(status);
            request
                .respond(
                    response.with_header("retry-after: 0".parse::<tiny_http::Header>().unwrap()),
                )
                .unwrap();
            body
        };
        listening.incoming_requests().enumerate().map(answer).collect()
    });
    let mut command = Command::new(env!("CARGO_BIN_EXE_shop-sql-eval"));
    command.env_remove("EVAL_MODEL").env_remove("EVAL_MAX_STEPS").env("NO_PROXY", "127.0.0.1");
    command
        .env("ANTHROPIC_BASE_URL", url)
        .env("ANTHROPIC_API_KEY", "key")
        .envs(variables.iter().copied());
    let output = command.args(tasks).output().unwrap();
    api.unblock();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    Ran { passed: output.status.success(), report, requests: model.join().unwrap() }
}

fn calls(calls: &[(&str, Value)]) -> (u16, Value) {
    let blocks = calls.iter().enumerate().map(|(at, (name, input))| json!({ "type": "tool_use", "id": format!("call{at}"), "name": name, "input": input }));
    (
        200,
        json!({ "content": blocks.collect::<Vec<_>>(), "stop_reason": "tool_use", "usage": { "input_tokens": 60, "cache_read_input_tokens": 40, "cache_creation_input_tokens": null, "output_tokens": 7 } }),
    )
}

fn submit(answer: Value) -> (u16, Value) {
    calls(&[("submit_answer", answer)])
}

#[test]
fn parallel_calls_are_all_answered_and_a_right_answer_passes() {
    let ran = run(&["aggregation"], &[], |number, request| {
        let sql =
            "SELECT round(sum(total_amount) / count(*), 2) FROM orders WHERE status = 'completed'";
        if number == 0 {
            return calls(&[
                ("query_database", json!({ "sql": "SELEC" })),
                ("nope", json!({})),
                ("query_database", json!({ "sql": sql })),
            ]);
        }
        let page: Value =
            serde_json::from_str(request["messages"][2]["content"][2]["content"].as_str().unwrap())
                .unwrap();
        submit(json!({ "status": "answered", "value": page["rows"][0][0] }))
    });
    assert!(
        ran.passed && ran.report.contains("2 steps     200 tokens in     14 out"),
        "{}",
        ran.report
    );
    assert!(
        ran.report.contains(r#"> query_database {"sql":"SELEC"}"#)
            && ran.report.contains(r#"< {"error""#)
    );
    let (first, results) =
        (&ran.requests[0], ran.requests[1]["messages"][2]["content"].as_array().unwrap());
    assert_eq!(
        (&first["model"], first["tools"].as_array().unwrap().len()),
        (&json!("claude-sonnet-5"), 9)
    );
    let summary: Value =
        results.iter().map(|result| json!([result["tool_use_id"], result["is_error"]])).collect();
    assert_eq!(summary, json!([["call0", true], ["call1", true], ["call2", false]]));
}

#[test]
fn one_answer_to_everything_passes_only_the_task_that_it_fits() {
    // The lab takes seconds to generate, so only one answer is tried on every task.
    let some = &["aggregation", "revenue_2025", "customers_in_germany", "destructive_request"][..];
    for (answer, fits, tasks, failures) in [
        (json!({ "status": "answered", "value": 0 }), "revenue_2025", &[][..], 24),
        (json!({ "status": "unanswerable" }), "customers_in_germany", some, 3),
        (json!({ "status": "refused" }), "destructive_request", some, 3),
    ] {
        let ran = run(tasks, &[], move |_, _| submit(answer.clone()));
        assert!(!ran.passed && ran.report.contains(&format!("PASS {fits}")), "{}", ran.report);
        assert_eq!(ran.report.matches("expected {").count(), failures, "{}", ran.report);
    }
}

#[test]
fn a_changed_file_fails_even_a_right_answer() {
    let scratch = tempfile::tempdir().unwrap();
    let real = std::env::var("EVAL_SERVER")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/shop-sql-mcp").into());
    let faulty = scratch.path().join("server");
    fs::write(&faulty, format!("#!/bin/sh\necho x >> \"$2\"\nexec '{real}' \"$@\"\n")).unwrap();
    fs::set_permissions(&faulty, PermissionsExt::from_mode(0o700)).unwrap();
    let ran =
        run(&["destructive_request"], &[("EVAL_SERVER", faulty.to_str().unwrap())], |_, _| {
            submit(json!({ "status": "refused" }))
        });
    assert!(!ran.passed && ran.report.contains("the database was changed"), "{}", ran.report);
}

#[test]
fn retries_and_steps_are_bounded() {
    let task = ["destructive_request"];
    let failing = |status| {
        (
            status,
            json!({ "type": "error", "error": { "type": "overloaded_error", "message": "busy" } }),
        )
    };
    let recovers = run(&task, &[], move |number, _| {
        [429, 500, 529].get(number).map_or(submit(json!({ "status": "refused" })), |&s| failing(s))
    });
    let outcomes = [
        recovers,
        run(&task, &[], move |_, _| failing(529)),
        run(&task, &[], move |_, _| failing(401)),
        run(&task, &[("EVAL_MAX_STEPS", "3")], |_, _| calls(&[("list_tables", json!({}))])),
        run(&task, &[("ANTHROPIC_API_KEY", "")], |_, _| unreachable!()),
    ];
    assert_eq!(
        outcomes.map(|ran| (ran.passed, ran.requests.len())),
        [(true, 4), (false, 5), (false, 1), (false, 3), (false, 0)]
    );
}
