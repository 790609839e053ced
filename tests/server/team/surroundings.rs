//! The service among proxies, probes, monitoring and collectors of logs.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Command,
};

use nix::sys::signal::Signal;

use super::service::*;
use crate::support::*;

fn get(port: u16, method_and_path: &str) -> Reply {
    let mut connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    let request = format!("{method_and_path} HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n");
    connection.write_all(request.as_bytes()).unwrap();
    Reply::read(connection).unwrap()
}

/// Starts a prepared service with a command of the test's own.
fn start_with(service: &mut Service, command: &mut Command) {
    let stderr = File::create(service.scratch.root.join("stderr")).unwrap();
    service.process = Some(command.stderr(stderr).spawn().unwrap());
    eventually("it serves", || service.stderr().contains("serving"));
}

fn start_logging_to(stdout: OwnedFd) -> Service {
    let mut service = Service::prepare(SALES, &with_tokens([("a", 1)]), "");
    let team_file = service.scratch.root.join("team.toml");
    let text = fs::read_to_string(&team_file).unwrap();
    fs::write(team_file, text.replace("'data/log'", "'-'")).unwrap();
    let mut command = service.command("serve");
    command.current_dir(&service.scratch.root).stdout(stdout);
    start_with(&mut service, &mut command);
    service
}

#[test]
fn further_hosts_and_origins_of_any_scheme_are_served_and_mistakes_in_them_are_named() {
    let listen = "listen.hosts = ['docker.internal:1']\nlisten.origins = ['vscode-file://app/']\n";
    let service = Service::start(&format!("{listen}{}", with_tokens([("a", 1)])), "");
    for (change, status) in [
        (("data.example.com", "docker.internal:1"), 200),
        (("data.example.com", "docker.internal:2"), 403),
        (("Host:", "Origin: vscode-file://app\r\nHost:"), 200),
        (("Host:", "Origin: https://app\r\nHost:"), 403),
    ] {
        assert_eq!(
            service.ask(&token("a"), &query(LABELS), &[change]).status,
            status,
            "{change:?}"
        );
    }
    for (key, value) in [
        ("listen.hosts", "['*']"),
        ("listen.hosts", "['http://a']"),
        ("listen.hosts", "['a:b']"),
        ("listen.origins", "['null']"),
        ("listen.origins", "['app://a/b']"),
        ("listen.metrics", "'localhost'"),
    ] {
        service.write(&format!("{key} = {value}"), "");
        let checked = service.command("check").output().unwrap();
        assert!(String::from_utf8_lossy(&checked.stderr).contains(key), "{key} = {value}");
    }
}

#[test]
fn a_call_is_logged_with_its_variables_its_arguments_of_any_type_and_no_more_sql_than_may_run() {
    let service = Service::start(&with_tokens([("a", 2)]), "limits.max_sql_bytes = 100");
    let reply = service.ask(&token("a"), &call("query_database", json!([7])), &[]);
    assert_eq!(reply.outcome(), "INVALID_ARGUMENT");
    service.outcome("a", &format!("SELECT '{}'", "é".repeat(500)));
    let calls = service.records("call");
    assert_eq!(calls[0]["arguments"], json!([7]));
    assert!((90..=100).contains(&calls[1]["arguments"]["sql"].as_str().unwrap().len()));
    assert!(calls.iter().all(|call| call["variables"] == json!({ "tenant": 2 })));
}

#[test]
fn a_whole_body_can_be_sent_before_its_refusal_is_read() {
    let service = Service::start(&with_tokens([("a", 1)]), "");
    for (token, status) in [("expired".to_owned(), 401), (token("a"), 413)] {
        let mut proxy = service.send(&token, "", &[("Length: 0", "Length: 8000000")]);
        proxy.write_all(&vec![b' '; 8_000_000]).unwrap();
        assert_eq!(Reply::read(proxy).unwrap().status, status);
    }
}

#[test]
fn a_stream_is_sent_only_on_request_and_ends_as_complete_only_after_its_reply() {
    const LAST_CHUNK: &str = "\r\n0\r\n\r\n";
    let service = Service::start(&with_tokens([("a", 1)]), "limits.timeout_ms = 2500");
    let slow = query(ENDLESS).replace("\"name\"", r#""_meta":{"progressToken":7},"name""#);
    let plain = service.send(&token("a"), &slow, &[(", text/event-stream", "")]);
    assert!(service.ask(&token("a"), &slow, &[]).body.ends_with(LAST_CHUNK));
    assert!(Reply::read(plain).unwrap().head.contains("application/json"));

    let mut stream = BufReader::new(service.send(&token("a"), &slow, &[]));
    assert!((&mut stream).lines().any(|line| line.unwrap().contains("notifications/progress")));
    signal(service.children(FRONT)[0], Signal::SIGKILL);
    let mut rest = String::new();
    let _ = stream.read_to_string(&mut rest);
    assert!(!rest.ends_with(LAST_CHUNK), "{rest:?}");
}

#[test]
fn under_a_low_limit_on_descriptors_strangers_keep_no_caller_out_and_no_name_out_of_the_log() {
    let mut service = Service::prepare(SALES, &with_tokens([("a", 1)]), "");
    let mut command = bare_command("/bin/sh");
    command.args(["-c", r#"ulimit -n 128 && exec "$0" team serve "$1""#, BINARY]);
    command.arg(service.scratch.root.join("team.toml"));
    start_with(&mut service, &mut command);
    let _strangers: Vec<_> = (0..300).map(|_| service.connect()).collect();
    assert_eq!(service.outcome("a", LABELS), json!([["one"]]));

    for _ in 0..50 {
        assert_eq!(service.ask("guess", "", &[]).status, 401);
    }
    let mut unlisted_user = UnixStream::connect(service.scratch.root.join("mcp.sock")).unwrap();
    unlisted_user.read_to_end(&mut Vec::new()).unwrap();
    service.stop();
    assert!(service.records("refusal").iter().any(|record| record["caller"].is_string()));
}

#[test]
fn a_probe_fails_while_the_log_is_deleted_and_is_not_logged() {
    let service = Service::start("", "");
    assert_eq!(get(service.port, "HEAD /healthz").status, 200);
    assert!(service.records("refusal").is_empty());
    fs::remove_file(service.scratch.root.join("data/log")).unwrap();
    let reply = get(service.port, "GET /healthz");
    assert_eq!((reply.status, &*reply.body), (503, ""));
    service.reload();
    eventually("it is healthy", || get(service.port, "GET /healthz").status == 200);
}

#[test]
fn health_returns_without_a_call_once_a_full_log_has_room() {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let service = start_logging_to(writer.into());
    let long_sql = format!("SELECT 1 -- {}", "x".repeat(30_000));
    eventually("the pipe is full", || service.outcome("a", &long_sql) == "POLICY_DENIED");
    assert_eq!(get(service.port, "GET /healthz").status, 503);
    std::thread::spawn(move || std::io::copy(&mut reader, &mut std::io::sink()));
    eventually("it is healthy", || get(service.port, "GET /healthz").status == 200);
}

#[test]
fn a_log_on_stdout_verifies_whether_that_is_a_pipe_a_socket_or_a_file() {
    let (pipe, socket) = (std::io::pipe().unwrap(), UnixStream::pair().unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    let ends: [(OwnedFd, OwnedFd); 3] = [
        (pipe.0.into(), pipe.1.into()),
        (socket.0.into(), socket.1.into()),
        (file.reopen().unwrap().into(), file.reopen().unwrap().into()),
    ];
    for (reader, writer) in ends {
        let mut service = start_logging_to(writer);
        service.outcome("a", LABELS);
        service.reload();
        service.outcome("a", LABELS);
        service.stop();
        let mut log = String::new();
        File::from(reader).read_to_string(&mut log).unwrap();
        assert_eq!(log.matches(r#""event":"call""#).count(), 2, "{log}");
        assert!(!service.scratch.root.join("-").exists());
        let saved = service.scratch.root.join("saved");
        fs::write(&saved, log).unwrap();
        let verified = bare_command(BINARY).args(["audit", "verify"]).arg(saved).output().unwrap();
        assert!(verified.status.success(), "{verified:?}");
    }
}

#[test]
fn metrics_count_by_role_name_no_caller_and_outlast_their_processes() {
    let port = free_port();
    let callers = with_tokens([("night-report", 1)]);
    let service = Service::start(&format!("listen.metrics = '127.0.0.1:{port}'\n{callers}"), "");
    let shows = |line: &str| {
        eventually(line, || get(port, "GET /metrics").body.lines().any(|shown| shown == line));
    };
    for sql in [LABELS, LABELS, "SELECT nothing"] {
        service.outcome("night-report", sql);
    }
    service.ask("guess", "", &[]);
    shows(r#"shop_sql_calls_total{role="support",outcome="ok"} 2"#);
    shows(r#"shop_sql_calls_total{role="support",outcome="SQL_ERROR"} 1"#);
    shows(r#"shop_sql_call_seconds_count{role="support"} 3"#);
    shows("shop_sql_refusals_total 1");
    shows("shop_sql_callers 1");
    shows("shop_sql_log_ok 1");
    let text = get(port, "GET /metrics").body;
    assert!(["night-report", "SELECT", "tenant"].iter().all(|word| !text.contains(word)), "{text}");
    assert_eq!(get(port, "GET /mcp").status, 404);

    service.write("not TOML", "");
    service.reload();
    shows("shop_sql_reload_ok 0");
    for name in ["shop-sql-stats", CLERK] {
        let old_process = service.children("shop-sql-stats");
        signal(service.children(name)[0], Signal::SIGKILL);
        eventually("it is replaced", || {
            service.children("shop-sql-stats").iter().any(|new| !old_process.contains(new))
        });
        shows(r#"shop_sql_role_up{role="support"} 1"#);
    }
}
