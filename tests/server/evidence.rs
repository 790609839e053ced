//! `audit verify`, and the audit key.

use std::{fs, os::unix::fs::PermissionsExt};

use sha2::{Digest, Sha256};

use crate::support::*;

const KEYED: &str = "audit.key_file = 'audit.key'";
const WITH_KEY: [&str; 2] = ["--key-file", "audit.key"];

/// Of two servers that share a log: two starts, four calls in turn, and two stops.
fn shared_log(scratch: &Scratch, policy: &str) -> Vec<String> {
    let mut servers =
        [(); 2].map(|()| Server::start(scratch.command(policy).args(["--audit-log", "log"])));
    (0..4).for_each(|n| drop(servers[n % 2].query(&format!("SELECT {n}, 'ж'"))));
    for server in &mut servers {
        drop(server.process.stdin.take());
        server.process.wait().unwrap();
    }
    fs::read_to_string(scratch.root.join("log"))
        .unwrap()
        .split_inclusive('\n')
        .map(String::from)
        .collect()
}

fn verify(scratch: &Scratch, parts: &[impl AsRef<[u8]>], words: &[&str]) -> Ran {
    let mut command = bare_command(BINARY);
    command.current_dir(&scratch.root).args(["audit", "verify"]).args(words);
    for (at, part) in parts.iter().enumerate() {
        fs::write(scratch.root.join(format!("part{at}")), part).unwrap();
        command.arg(format!("part{at}"));
    }
    run(&mut command)
}

/// With a new plain chain, made as the manual says.
fn chained_again(line: &str) -> String {
    let (hashed, _) = line.rsplit_once(r#","chain":""#).unwrap();
    let chain: String = Sha256::digest(hashed).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{hashed},\"chain\":\"{chain}\"}}\n")
}

#[test]
fn every_change_within_a_session_is_caught_and_its_line_named() {
    let scratch = Scratch::shop();
    let lines = shared_log(&scratch, "");
    assert_eq!(chained_again(&lines[3]), lines[3]);
    let sound = verify(&scratch, &[lines.concat()], &[]);
    assert_eq!(sound.status, 0, "{sound:?}");
    for stop in &lines[6..] {
        assert_has(
            &sound.stdout,
            serde_json::from_str::<Value>(stop).unwrap()["chain"].as_str().unwrap(),
        );
    }
    let fails_at = |line: usize, change: &dyn Fn(&mut Vec<String>)| {
        let mut changed = lines.clone();
        change(&mut changed);
        let ran = verify(&scratch, &[changed.concat()], &[]);
        assert_eq!(ran.status, 1, "{ran:?}");
        assert_has(ran.stderr, &format!("part0, line {line}:"));
    };
    for at in 0..lines.len() {
        fails_at(at + 1, &|lines| {
            lines[at] = lines[at].replacen(r#""time":"2"#, r#""time":"1"#, 1)
        });
        fails_at(at + 2, &|lines| lines.insert(at, lines[at].clone()));
        fails_at(at + 1, &|lines| lines[at].insert(0, 'x'));
    }
    fails_at(4, &|lines| drop(lines.remove(2)));
    fails_at(3, &|lines| lines.swap(2, 4));
    fails_at(5, &|lines| lines[2] = chained_again(&lines[2].replace("SELECT 0", "SELECT 9")));
    fails_at(9, &|lines| lines.extend(lines.clone()));
    // Even the first record of a log that starts in mid-session.
    fails_at(1, &|lines| *lines = vec![lines[4].replace("SELECT 2", "SELECT 9")]);
}

#[test]
fn what_rotation_a_crash_or_an_editor_leaves_is_reported_and_passes() {
    let scratch = Scratch::shop();
    let lines = shared_log(&scratch, "");
    let old = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/released/0.1.0/audit.jsonl"
    ))
    .unwrap();
    let (first, second) = (lines[..3].concat(), lines[3..].concat());
    for (parts, said) in [
        (vec![first.clone(), second.clone()], "Sessions: 2"),
        (vec![second.clone()], "starts in mid-session"),
        (vec![first.clone()], "no stop record"),
        (vec![format!("\u{feff}{}\r\n", lines.concat().replace('\n', "\r\n"))], "Records: 8"),
        (vec![old + &lines.concat()], "Records without a chain: 27"),
        (vec![format!("{first}{{\"eve\n{second}")], "line 4: half a record"),
        (vec![format!("{first}{}{second}", &lines[3][..60])], "line 4: half a record"),
    ] {
        let ran = verify(&scratch, &parts, &[]);
        assert_eq!(ran.status, 0, "{ran:?}");
        assert_has(ran.stdout, said);
    }
    for cut in (1..lines[3].len() - 2).step_by(13) {
        let half = [first.as_bytes(), &lines[3].as_bytes()[..cut]].concat();
        assert_has(verify(&scratch, &[half], &[]).stdout, "Half lines: 1. Faults: 0");
    }
    assert_eq!(verify(&scratch, &[second, first], &[]).status, 1);
    assert_eq!(verify(&scratch, &[""], &["missing"]).status, 2);
    let chain = format!("\\u001b{}", "a".repeat(63));
    let hostile = format!(r#"{{"event":"\u001b","session":"1","seq":0,"chain":"{chain}"}}"#);
    let ran = verify(&scratch, &[hostile], &[]);
    assert!(ran.status == 1 && !(ran.stdout + &ran.stderr).contains('\u{1b}'));
}

#[test]
fn under_a_key_a_log_can_be_neither_stripped_nor_chained_again() {
    let scratch = Scratch::shop();
    scratch.key("audit.key", &[7; 32]);
    scratch.key("other.key", &[8; 32]);
    let lines = shared_log(&scratch, KEYED);
    assert_eq!(verify(&scratch, &[lines.concat()], &WITH_KEY).status, 0);
    let stripped = lines[2].split(r#","session""#).next().unwrap().to_owned() + "}\n";
    for (log, words, said) in [
        (lines.concat(), &[][..], "--key-file"),
        (lines.concat(), &["--key-file", "other.key"], "another key"),
        (chained_again(&lines[0]), &WITH_KEY, "without the key"),
        (stripped, &WITH_KEY, "no chain"),
    ] {
        let ran = verify(&scratch, &[log], words);
        assert_eq!(ran.status, 1);
        assert_has(ran.stderr, said);
    }
}

#[test]
fn the_audit_key_is_a_private_file_of_its_own() {
    let scratch = Scratch::shop();
    let key = scratch.key("audit.key", &[7; 32]);
    fs::hard_link(&key, scratch.root.join("alias")).unwrap();
    fs::set_permissions(scratch.key("open.key", &[7; 32]), fs::Permissions::from_mode(0o644))
        .unwrap();
    scratch.key("short.key", &[7; 31]);
    for policy in [
        "audit = { path = 'log', key_file = 'data/test.db' }",
        "audit = { path = 'log', key_file = 'data/test.db-wal' }",
        "audit = { path = 'log', key_file = 'policy.toml' }",
        "audit = { path = 'log', key_file = 'open.key' }",
        "audit = { path = 'log', key_file = 'short.key' }",
        "audit = { path = 'alias', key_file = 'audit.key' }",
        "audit = { path = 'log', key_file = 'audit.key' }\nsecrets.key_file = 'alias'",
    ] {
        let ran = scratch.run(policy, &["query", "SELECT 1"]);
        assert_eq!(ran.status, 2, "{policy}");
        assert_has(ran.stderr, "key");
    }
    fs::remove_file(scratch.root.join("alias")).unwrap();
    // The supervisor knows the key by its inode, so it is refused under a side file's name too.
    let mut server = Server::start(scratch.command(KEYED).args(["--audit-log", "log"]));
    fs::rename(&key, scratch.side_file("-journal")).unwrap();
    assert_eq!(server.error("SELECT * FROM orders")["code"], "DATABASE_UNAVAILABLE");
}
