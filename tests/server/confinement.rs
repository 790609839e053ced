use std::{fs::File, process::Command};

use crate::support::*;

#[test]
fn every_process_is_confined() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    server.query("SELECT 1");
    let inherited: u32 = status(std::process::id(), "Seccomp_filters").parse().unwrap();
    let states = server.processes().into_iter().map(|pid| {
        let filters = status(pid, "Seccomp_filters").parse::<u32>().unwrap() - inherited;
        (filters, ["NoNewPrivs", "CapPrm", "Threads"].map(|field| status(pid, field)).join(" "))
    });
    assert_eq!(
        states.collect::<Vec<_>>(),
        [1, 1, 2].map(|filters| (filters, "1 0000000000000000 1".into()))
    );
}

#[test]
fn no_role_can_change_a_file_and_each_layer_works_alone() {
    let scratch = Scratch::shop();
    let (before, ran) = (scratch.fingerprint(), scratch.run("", &["verify", "--json"]));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.status, &report["ok"]), (0, &json!(true)), "{ran:?}");
    let probe = |role: &str, operation: &str| {
        let mut all = report["probes"].as_array().unwrap().iter();
        all.find(|probe| probe["role"] == role && probe["operation"] == operation).unwrap()
    };
    for (operation, layers) in [
        ("open_for_write", json!(["landlock", "seccomp"])),
        ("unlink", json!(["landlock", "seccomp"])),
        ("rename", json!(["landlock", "seccomp"])),
        ("chmod", json!(["seccomp"])),
        ("truncate_descriptor", json!(["seccomp", "read_only_descriptor"])),
        ("write_descriptor", json!(["read_only_descriptor"])),
    ] {
        assert_eq!(probe("control", operation)["allowed"], true);
        for role in ["supervisor", "front", "worker"] {
            assert_eq!(
                (&probe(role, operation)["allowed"], &probe(role, operation)["blocked_by"]),
                (&json!(false), &layers)
            );
        }
    }
    assert_eq!(probe("front", "read_database")["blocked_by"], json!(["landlock", "seccomp"]));
    assert_eq!(scratch.fingerprint(), before);
}

#[test]
fn stdio_that_is_one_of_the_databases_files_is_refused_before_anything_is_printed() {
    let scratch = Scratch::shop();
    std::fs::write(scratch.side_file("-wal"), "").unwrap();
    let before = scratch.fingerprint();
    for (suffix, policy) in [("", ""), ("-wal", ""), ("", "a mistake")] {
        for stream in [Command::stdin::<File>, Command::stdout, Command::stderr] {
            let file =
                File::options().read(true).write(true).open(scratch.side_file(suffix)).unwrap();
            assert_eq!(run(stream(&mut scratch.command(policy), file)).status, 2);
        }
    }
    assert_eq!(scratch.fingerprint(), before);
}

#[test]
fn a_file_that_the_front_can_write_is_never_served() {
    let scratch = Scratch::new();
    let mut server = Server::start(scratch.command("").args(["--audit-log", "log"]));
    std::fs::rename(scratch.root.join("log"), &scratch.db).unwrap();
    crate::choosing_the_database::assert_unavailable(&mut server, "audit log");
}

fn without_landlock(command: &mut Command) -> &mut Command {
    faking(command, libc::SYS_landlock_create_ruleset, vec![], libc::ENOSYS)
}

#[test]
fn without_landlock_it_starts_only_if_the_policy_says_so() {
    let (scratch, lenient) = (Scratch::shop(), "sandbox.landlock = 'best-effort'");
    for words in [&[][..], &["verify"]] {
        let refused = run(without_landlock(scratch.command("").args(words)));
        assert_eq!(refused.status, 2);
        assert_has(refused.stderr, "best-effort");
    }
    let mut server = Server::start(without_landlock(&mut scratch.command(lenient)));
    assert_eq!(server.rows("SELECT count(*) FROM orders"), json!([[750]]));
    assert_has(server.stderr(), "without Landlock");
    let verified = run(without_landlock(scratch.command(lenient).arg("verify")));
    assert_eq!(verified.status, 1);
    assert_has(
        verified.stdout.lines().find(|line| line.starts_with("read_unrelated_file")).unwrap(),
        "HOLE",
    );
}

#[test]
fn time_and_memory_limits_hold_everywhere_and_the_next_call_works() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("limits.timeout_ms = 1000");
    for sql in [ENDLESS, &format!("SELECT {ONE_LONG_STEP}")] {
        assert_eq!(server.error(sql)["code"], "QUERY_TIMEOUT");
        assert_eq!(server.rows("SELECT 1"), json!([[1]]));
    }
    let mut server = scratch.serve("limits.memory_mib = 24");
    for select in [
        "SELECT randomblob(9000) AS b FROM n ORDER BY b",
        "SELECT group_concat(hex(zeroblob(999))) FROM n",
        "SELECT median(i) FROM n",
    ] {
        assert_eq!(
            server.error(&format!("{} {select}", numbers(5_000_000)))["code"],
            "RESOURCE_LIMIT",
            "{select}"
        );
        assert_eq!(server.rows("SELECT 1"), json!([[1]]));
    }
}
