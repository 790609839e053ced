//! Many callers for a long time, beside a writer, with reloads, broken entries and killed children.

use std::{
    collections::HashMap,
    fs,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use super::service::*;
use crate::support::*;

const CALLERS: u64 = 1000;
const TENANTS: u64 = 1000;
/// The default of `limits.callers`.
const RUNNING_CALLERS: u64 = 256;
const SENDERS: u64 = 4;

fn tenant_of(caller: u64) -> u64 {
    caller % TENANTS + 3
}

/// The KiB of all processes, with each shared page divided among them, and the KiB of the copies, which that misses.
fn memory(service: &Service) -> (u64, u64) {
    let own = |pid| {
        let all = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
        let lines =
            all.lines().filter(|line| line.starts_with("Pss_Anon") || line.starts_with("Pss_File"));
        lines
            .map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    (service.processes().into_iter().map(own).sum(), service.bytes_of_copies() >> 10)
}

/// Returns each answered query with its caller, and how many were not answered.
fn send_until(end: Instant, service: &Service, sender: u64) -> (Vec<(String, String)>, u64) {
    let (mut random, mut answered, mut failed) = (fastrand::Rng::with_seed(sender), Vec::new(), 0);
    while Instant::now() < end {
        let caller = random.u64(..CALLERS);
        let sql = format!(
            "SELECT min(tenant), max(tenant), {caller} FROM sales /* {sender} {} */",
            answered.len()
        );
        let reply = Reply::read(service.send(&token(&caller.to_string()), &query(&sql), &[]));
        assert!(!reply.as_ref().is_some_and(|reply| reply.body.contains("limits.")), "{reply:?}");
        match reply.map(|reply| reply.outcome()) {
            Some(rows) if rows.is_array() => {
                assert_eq!(rows, json!([[tenant_of(caller), tenant_of(caller), caller]]));
                answered.push((sql, format!("token:{caller}")));
            }
            _ => failed += 1,
        }
        sleep(Duration::from_millis(10));
    }
    (answered, failed)
}

#[test]
#[ignore = "takes ten minutes, or LOAD_SECONDS: cargo test --release --test server team::load -- --ignored --nocapture"]
fn no_reply_goes_astray_no_call_is_missing_from_the_log_and_memory_stays_flat() {
    let seconds: u64 =
        std::env::var("LOAD_SECONDS").map_or(600, |seconds| seconds.parse().unwrap());
    let rows = format!(
        "{SALES} {} INSERT INTO sales SELECT i % {TENANTS} + 3, hex(randomblob(100)) FROM n",
        numbers(20_000)
    );
    let team = with_tokens((0..CALLERS).map(|caller| (caller.to_string(), tenant_of(caller))));
    let mut service = Service::prepare(&rows, &team, "").started();
    let settled = |service: &Service| {
        for caller in 0..RUNNING_CALLERS + 20 {
            eventually("a caller is served", || {
                service.outcome(&caller.to_string(), LABELS).is_array()
            });
        }
        sleep(Duration::from_secs(3));
        memory(service)
    };
    let before = settled(&service);

    let (end, owner) =
        (Instant::now() + Duration::from_secs(seconds), connect(&service.scratch.db));
    let (mut random, mut samples) = (fastrand::Rng::with_seed(0), Vec::new());
    let sent = thread::scope(|scope| {
        let service = &service;
        let senders: Vec<_> = (0..SENDERS)
            .map(|sender| scope.spawn(move || send_until(end, service, sender)))
            .collect();
        for tick in (1..).take_while(|_| Instant::now() < end) {
            sleep(Duration::from_millis(100));
            let row = random.u64(3..20_000);
            owner
                .execute_batch(&format!(
                    "UPDATE sales SET label = hex(randomblob(100)) WHERE rowid = {row}"
                ))
                .unwrap();
            match tick % 300 {
                // Every second reload changes the role, and so replaces every caller's processes.
                100 => {
                    let stale =
                        "[[callers]]\nuser = 'no-such-user'\nrole = 'support'\nset.tenant = 1\n";
                    let broken = format!("roles.gone.policy = 'gone.toml'\n{stale}{team}");
                    service.write(&broken, &format!("# {}", tick / 600));
                    service.reload();
                }
                290 => samples.push(memory(service)),
                _ if tick % 20 == 0 => {
                    let name = [WORKER, FRONT, SEALER, SUPERVISOR, WORKER, FRONT, HTTP, CLERK]
                        [tick / 20 % 8];
                    let all = [service.children(name), service.grandchildren(name)].concat();
                    random.choice(all).into_iter().for_each(|pid| signal(pid, Signal::SIGKILL));
                }
                _ => {}
            }
        }
        senders.into_iter().map(|sender| sender.join().unwrap()).collect::<Vec<_>>()
    });
    let after = settled(&service);
    service.stop();

    let records = service.records("call");
    let is_ok = |record: &&Value| record["outcome"] == "ok";
    let key = |record: &Value| format!("{} {}", record["arguments"]["sql"], record["caller"]);
    let logged: HashMap<String, &Value> =
        records.iter().filter(is_ok).map(|record| (key(record), record)).collect();
    let answered: Vec<_> = sent.iter().flat_map(|(answered, _)| answered).collect();
    let missing = answered
        .iter()
        .filter(|(sql, caller)| !logged.contains_key(&format!("{} {}", json!(sql), json!(caller))))
        .count();
    let failed: u64 = sent.iter().map(|(_, failed)| failed).sum();
    println!(
        "{} calls were answered and {failed} were not. Missing from the log: {missing}.",
        answered.len()
    );
    println!(
        "(KiB of processes, KiB of copies) before: {before:?}, after: {after:?}, meanwhile: {samples:?}"
    );
    println!("For each idle caller: {} KiB.", (after.0 + after.1) / RUNNING_CALLERS);
    assert_eq!(
        run(bare_command(BINARY)
            .args(["audit", "verify"])
            .arg(service.scratch.root.join("data/log")))
        .status,
        0
    );
    assert!(missing == 0 && failed < answered.len() as u64 / 10);
    assert!(
        after.0 + after.1 < (before.0 + before.1) * 5 / 4
            && (after.0 + after.1) / RUNNING_CALLERS <= 4096
    );
}
