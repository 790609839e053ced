//! Reloads, children that die, and the limits on callers and copies.

use std::{fs, io::Write};

use nix::sys::signal::Signal;

use super::service::*;
use crate::support::*;

#[test]
fn a_reload_ends_only_what_has_changed_and_a_bad_file_changes_nothing() {
    let service = Service::start(&with_tokens([("a", 1), ("b", 2)]), "");
    service.outcome("b", LABELS);
    let (kept, open) = (service.children(FRONT), service.send(&token("a"), &query(ENDLESS), &[]));
    service.await_a_busy_worker();
    service.write(&with_tokens([("b", 2)]), "");
    assert_has(service.reload(), "reloaded");
    assert_eq!(Reply::read(open).unwrap().outcome(), Value::Null);
    assert_eq!(service.ask(&token("a"), &query(LABELS), &[]).status, 401);
    eventually("the other front has ended", || service.children(FRONT) == kept);
    assert_eq!(service.records("call")[1]["outcome"], "cancelled");

    // An edit waits for the reload, also for a caller whose processes start after it.
    let both = with_tokens([("a", 1), ("b", 2)]);
    service.write(&both, "");
    service.reload();
    service.write(&both, "tables.sales.mask.label = '7'");
    assert_eq!(service.outcome("a", LABELS), json!([["one"]]));
    service.reload();
    service.write("nonsense", "");
    assert_has(service.reload(), "changed nothing");
    assert_eq!(["a", "b"].map(|name| service.outcome(name, LABELS)), [json!([[7]]), json!([[7]])]);
}

#[test]
fn a_request_that_was_admitted_on_a_token_ends_when_that_is_revoked() {
    let [old, new] =
        ["old", "new"].map(|name| with_tokens([(name, 1)]).replace(&format!("'{name}'"), "'a'"));
    let service = Service::start(&(old + &new), "");
    let body = query(LABELS);
    let mut waiting =
        service.send(&token("old"), "", &[("Length: 0", &format!("Length: {}", body.len()))]);
    eventually("it is admitted", || service.children(FRONT).len() == 1);
    assert_eq!(service.outcome("new", LABELS), json!([["one"]]));
    service.write(&new, "");
    service.reload();
    waiting.write_all(body.as_bytes()).unwrap();
    assert_eq!(Reply::read(waiting).unwrap().outcome(), Value::Null);
    assert_eq!(service.outcome("new", LABELS), json!([["one"]]));
}

#[test]
fn a_reload_can_move_the_port() {
    let mut service = Service::start(&with_tokens([("a", 1)]), "");
    service.port = free_port();
    service.write(&with_tokens([("a", 1)]), "");
    service.reload();
    assert_eq!(service.outcome("a", LABELS), json!([["one"]]));
}

#[test]
fn rotating_the_log_loses_no_record() {
    let service = Service::prepare(
        SALES,
        &format!("audit.key_file = 'data/key'\n{}", with_tokens([("a", 1)])),
        "",
    );
    let key = service.scratch.key("data/key", &[7; 32]);
    let mut service = service.started();
    let [old, log] = ["data/log.1", "data/log"].map(|name| service.scratch.root.join(name));
    service.outcome("a", LABELS);
    fs::rename(&log, &old).unwrap();
    service.outcome("a", LABELS);
    service.write("a file that does not load", "");
    service.reload();
    eventually("the clerk has the new log", || !service.records("failed_reload").is_empty());
    service.outcome("a", LABELS);
    service.stop();
    assert_eq!(pluck(&service.records("call").into(), "seq"), json!([3]));
    let verified = run(bare_command(BINARY)
        .args(["audit", "verify"])
        .args([old, log])
        .arg("--key-file")
        .arg(key));
    assert!(verified.status == 0 && !verified.stdout.contains("no stop"), "{verified:?}");
}

#[test]
fn every_child_is_replaced_and_a_spent_budget_stays_spent() {
    let service = Service::start(&with_tokens([("a", 1), ("b", 1)]), "limits.session_bytes = 3000");
    assert_eq!(service.outcome("b", "SELECT hex(zeroblob(1900))"), "POLICY_DENIED");
    let outcome = |name| {
        Reply::read(service.send(&token(name), &query(LABELS), &[])).map(|reply| reply.outcome())
    };
    for name in [WORKER, SEALER, FRONT, SUPERVISOR, HTTP, CLERK] {
        let victims = [service.children(name), service.grandchildren(name)].concat();
        assert!(!victims.is_empty(), "{name}");
        victims.iter().for_each(|&pid| signal(pid, Signal::SIGKILL));
        eventually("they have died", || !victims.iter().any(|&pid| is_alive(pid)));
        if name == CLERK {
            eventually("there is a new clerk", || service.children(CLERK).len() == 1);
        }
        eventually(name, || outcome("a") == Some(json!([["one"]])));
        assert_eq!(outcome("b"), Some(json!("POLICY_DENIED")), "{name}");
    }
    let all = service.processes();
    drop(service);
    eventually("none outlives the monitor", || !all.iter().any(|&pid| is_alive(pid)));
}

#[test]
fn idle_callers_end_and_make_room() {
    let limits = "limits = { callers = 1, idle_seconds = 1 }\n";
    let service = Service::start(&(limits.to_owned() + &with_tokens([("a", 1), ("b", 2)])), "");
    let open = service.send(&token("a"), &query(ENDLESS), &[]);
    service.await_a_busy_worker();
    let refused = service.ask(&token("b"), &query(LABELS), &[]);
    assert!(refused.status == 503 && refused.body.contains("limits.callers"), "{refused:?}");
    drop(open);
    eventually("only the helpers are left", || service.processes().len() == 3);
    assert_eq!(service.outcome("b", LABELS), json!([["two"]]));
}

#[test]
fn the_copy_that_passes_the_limit_on_all_is_the_one_that_ends() {
    let rows = format!(
        "{SALES} {} INSERT INTO sales SELECT i % 2 + 1, zeroblob(1000) FROM n",
        numbers(6000)
    );
    let team = format!("limits.copies_mib = 5\n{}", with_tokens([("a", 1), ("b", 2), ("c", 3)]));
    let service = Service::prepare(&rows, &team, "").started();
    let count = "SELECT count(*) FROM sales";
    assert_eq!(service.outcome("a", count), json!([[3001]]));
    let kept = service.children(SUPERVISOR);
    eventually("it is refused", || {
        service.ask(&token("b"), &query(count), &[]).body.contains("limits.copies_mib")
    });
    eventually("its copy is gone", || service.children(SUPERVISOR) == kept);
    assert_eq!(
        ["a", "c"].map(|name| service.outcome(name, count)),
        [json!([[3001]]), json!([[0]])]
    );
}
