//! Requests that are refused.

use std::io::{Read, Write};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::service::*;
use crate::support::*;

#[test]
#[rustfmt::skip]
fn each_gets_its_status_and_its_cause() {
    let service = Service::start(&format!("listen.origins = ['https://Chat.example:443/']\n{}", with_tokens([("a", 1)])), "");
    let (good, long) = (query(LABELS), format!("Long: {}\r\nHost:", "x".repeat(100_000)));
    for (change, body, status, part) in [
        (("Bearer a", "bearer  a"), &*good, 200, "one"),
        (("example.com", "EXAMPLE.com:443"), &good, 200, "one"),
        (("Host:", "Origin: https://chat.example\r\nHost:"), &good, 200, "access-control-allow-origin: https://chat.example"),
        (("POST /mcp HTTP/1.1", "OPTIONS /mcp HTTP/1.1\r\nOrigin: https://chat.example"), "", 204, "Authorization"),
        (("", ""), r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#, 202, ""),
        (("Authorization", "Other"), &good, 401, "www-authenticate: Bearer"),
        (("Bearer a", "Bearer b"), &good, 401, "invalid_token"),
        (("Bearer", "Basic"), &good, 401, "no header Authorization"),
        (("Host:", "Authorization: Bearer b\r\nHost:"), &good, 401, ""),
        (("example.com", "example.com.other.example"), &good, 403, "Host"),
        (("Host:", "Origin: null\r\nHost:"), &good, 403, "Origin"),
        (("Host:", "Origin: https://chat.example:8443\r\nHost:"), &good, 403, "Origin"),
        (("/mcp", "/.well-known/oauth-protected-resource"), "", 404, URL),
        (("POST", "GET"), "", 405, "allow: POST"),
        (("POST", "DELETE"), "", 405, ""),
        ((", text/event-stream", ""), &good, 200, "one"),
        (("application/json, text/event-stream", "*/*"), &good, 200, "one"),
        (("Accept", "Other"), &good, 200, "one"),
        (("application/json, text", "text"), &good, 406, "must accept"),
        (("application/json, text/event-stream", "*/*, application/json; q=0.0"), &good, 406, "must accept"),
        (("", ""), &format!("\u{feff}{good}"), 200, "one"),
        (("", ""), r#"{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"x"}}"#, 200, "-32602"),
        (("", ""), &format!("[{good}]"), 400, "batch"),
        (("Type: application/json", "Type: text/plain"), &good, 415, "application/json"),
        (("2025-06-18", "1999-01-01"), &good, 400, "ersion"),
        (("", ""), "{", 400, "-32700"),
        (("Length: ", "Length: 9999999"), "", 413, "1048576 bytes"),
        (("Host:", &long), "", 431, ""),
        (("Host:", &format!("Long: {}\r\nHost:", "x".repeat(33_000))), "", 431, ""),
        (("Host:", "Mcp-Name: é\r\nHost:"), &good, 400, "not ASCII"),
    ] {
        let reply = service.ask(&token("a"), body, &[change]);
        assert!(reply.status == status && (reply.head.clone() + &reply.body).contains(part), "{:.60}: {reply:?}", change.1);
    }
    assert_eq!(service.children(HTTP).len() + service.children(FRONT).len(), 2);
    assert!(!service.stderr().contains("sandbox"), "{}", service.stderr());
}

#[test]
fn a_strangers_body_is_never_awaited_and_refusals_are_logged_at_a_bounded_rate() {
    let mut service = Service::start(&with_tokens([("a", 1)]), "");
    for _ in 0..100 {
        assert_eq!(service.ask("secret-guess", "", &[("Length: 0", "Length: 500")]).status, 401);
    }
    service.stop();
    let refusals = service.records("refusal");
    assert!(refusals.len() < 100 && !json!(refusals).to_string().contains("secret-guess"));
    assert_eq!(
        refusals.iter().map(|record| record["count"].as_u64().unwrap_or(1)).sum::<u64>(),
        100
    );
}

#[test]
fn strangers_who_take_every_connection_lose_theirs_to_a_caller() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let service = Service::start(&with_tokens([("a", 1)]), "");
    let open = service.send(&token("a"), &query(ENDLESS), &[]);
    service.await_a_busy_worker();
    let mut strangers: Vec<_> = (0..1100).map(|_| service.connect()).collect();
    strangers.iter_mut().for_each(|stranger| drop(stranger.write_all(b"POST /mcp HT")));
    assert_eq!(service.outcome("a", LABELS), json!([["one"]]));
    assert!(descriptors(service.children(HTTP)[0]).len() < 1050);
    assert!(!strangers[0].read(&mut [0]).is_ok_and(|length| length > 0));
    open.set_nonblocking(true).unwrap();
    assert_eq!(open.peek(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_slow_sender_is_cut_off() {
    let service = Service::start(&with_tokens([("a", 1)]), "");
    let mut without_head = service.connect();
    without_head.write_all(b"POST /mcp HT").unwrap();
    assert_eq!(service.ask(&token("a"), "{", &[("Length: 1", "Length: 2")]).status, 408);
    assert!(without_head.read_to_end(&mut Vec::new()).is_ok());
}
