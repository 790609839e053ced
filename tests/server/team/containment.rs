//! A mistake, a slow look-up or a stopped child stops only whom it concerns.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, net::UnixStream},
};

use nix::sys::signal::Signal;

use super::service::*;
use crate::support::*;

const NOBODY: &str = "[[callers]]\nuser = 'nobody'\nrole = 'support'\nset.tenant = 1\n";

fn reload_status(service: &Service) -> i32 {
    run(bare_command(BINARY).args(["team", "reload", &service.id().to_string()])).status
}

fn status_of(service: &Service, name: &str) -> u16 {
    service.ask(&token(name), &query(LABELS), &[]).status
}

#[test]
fn no_mistake_holds_up_a_revocation_and_the_reload_says_so() {
    let [a, b] = ["a", "b"].map(|name| with_tokens([(name, 1)]));
    let service = Service::start(&(a.clone() + &b), "");
    let denied = a.replace("role = 'support'\nset.tenant = 1", "deny = true");
    for (entries, role, reload, statuses) in [
        (NOBODY.replace("nobody", "no-such-user"), "", 1, [401, 200]),
        (a.replace("set.tenant", "set.typo"), "", 1, [503, 200]),
        (String::new(), "tables.sales.hide = ['lable']", 1, [401, 503]),
        (String::new(), "limits.max_row = 1", 1, [401, 503]),
        (denied + &a, "", 0, [403, 200]),
        (a.clone() + "expires = 2020-01-01\n", "", 0, [403, 200]),
        (a.clone() + "expires = '2020-01-01'\n", "", 0, [403, 200]),
        (a.clone() + "expires = 2020\n", "", 1, [503, 200]),
        ("limits.callers = 0\n".into(), "", 1, [401, 200]),
        ("listen.metrics = 'localhost:9731'\n".into(), "", 1, [401, 200]),
        (a.clone() + "expires = 2999-01-01\n", "", 0, [200, 200]),
    ] {
        service.write(&(entries.clone() + &b), role);
        assert_eq!(reload_status(&service), reload, "{entries}{role}");
        assert_eq!(["a", "b"].map(|name| status_of(&service, name)), statuses, "{entries}{role}");
    }
}

#[test]
fn a_policy_that_a_caller_could_write_serves_nobody() {
    let service = Service::start(&(with_tokens([("a", 1)]) + NOBODY), "");
    for (mode, reload, status) in [(0o666, 1, 503), (0o644, 0, 200)] {
        let policy = service.scratch.root.join("support.toml");
        fs::set_permissions(policy, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!((reload_status(&service), status_of(&service, "a")), (reload, status));
    }
}

#[test]
fn a_caller_who_could_write_the_team_file_cannot_edit_the_refusal_away() {
    let a = with_tokens([("a", 1)]);
    let service = Service::start(&(a.clone() + NOBODY), "");
    service.write(&a, "");
    for (mode, reload, status) in [(0o666, 1, 503), (0o666, 1, 503), (0o644, 0, 200)] {
        let team_file = service.scratch.root.join("team.toml");
        fs::set_permissions(team_file, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!((reload_status(&service), status_of(&service, "a")), (reload, status));
    }
}

#[test]
fn a_look_up_that_hangs_holds_up_nobody_else_and_one_that_fails_fails_the_check() {
    let mut service = Service::prepare(SALES, &with_tokens([("a", 1)]), "");
    let root = service.scratch.root.clone();
    let script = format!(
        "#!/bin/sh\ncd {}\n: > asked\nwhile [ -e asked ] && [ ! -e go ]; do sleep 0.1; done\nexit 1\n",
        root.display()
    );
    fs::write(root.join("id"), script).unwrap();
    fs::set_permissions(root.join("id"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", root.display());
    service.process = Some(service.command("serve").env("PATH", &path).spawn().unwrap());
    eventually("it listens", || UnixStream::connect(root.join("mcp.sock")).is_ok());
    eventually("the look-up hangs", || root.join("asked").exists());
    assert_eq!(status_of(&service, "a"), 200);
    fs::write(root.join("go"), "").unwrap();
    service.write(NOBODY, "");
    let check = run(service.command("check").env("PATH", &path));
    assert!(check.status == 1 && check.stdout.contains("`id -G -- nobody` failed"), "{check:?}");
}

#[test]
fn a_stopped_child_is_replaced() {
    let service = Service::start(&with_tokens([("a", 1)]), "");
    assert_eq!(status_of(&service, "a"), 200);
    for name in [FRONT, SUPERVISOR, HTTP, CLERK] {
        let stopped = service.children(name)[0];
        signal(stopped, Signal::SIGSTOP);
        eventually("it is killed", || !is_alive(stopped));
        eventually(name, || {
            let reply = Reply::read(service.send(&token("a"), &query(LABELS), &[]));
            reply.is_some_and(|reply| reply.outcome() == json!([["one"]]))
        });
    }
}
