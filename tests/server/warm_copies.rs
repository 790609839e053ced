//! A sealed copy that is costly to make catches up between calls.

use std::{thread::sleep, time::Duration};

use nix::sys::signal::Signal;

use crate::support::*;

const SCHEMA: &str = "CREATE TABLE notes (note, pin); INSERT INTO notes VALUES ('first', 'SECRET');
    CREATE TABLE ballast (x); INSERT INTO ballast VALUES (1);";
/// Long enough for the supervisor to look at a warm copy's database twice.
const TWO_LOOKS: Duration = Duration::from_millis(2500);

/// Starts a server under the policy's `extra` lines, and has it answer one call.
fn serve(scratch: &Scratch, extra: &str) -> Server {
    let_files_settle();
    let policy = format!("{SEALED}tables.notes.hide = ['pin']\n{extra}");
    let mut server = Server::start(inspectable(&mut scratch.command(&policy)));
    assert_eq!(server.rows("SELECT note FROM notes"), json!([["first"]]));
    server
}

fn insert_note(note: &str) -> String {
    format!("INSERT INTO notes VALUES ('{note}', 'SECRET')")
}

/// How often the process has gone to sleep, which grows whenever it has been woken.
fn sleeps(pid: u32) -> String {
    status(pid, "voluntary_ctxt_switches")
}

#[test]
fn a_costly_copy_gets_commits_without_a_call_and_a_call_is_never_older_than_itself() {
    for mode in ["WAL", "DELETE"] {
        let scratch = Scratch::with(&format!("PRAGMA journal_mode = {mode}; {SCHEMA}"));
        let owner = connect(&scratch.db);
        let mut server = serve(&scratch, &costly_rule());
        let supervisor = server.process.id();
        for note in ["unasked-1", "unasked-2"] {
            owner.execute_batch(&insert_note(note)).unwrap();
            eventually("the copy has the commit", || copy_holds(supervisor, note));
        }
        assert!(!copy_holds(supervisor, "SECRET"));
        owner.execute_batch(&insert_note("latest")).unwrap();
        assert_eq!(server.rows("SELECT count(*) FROM notes"), json!([[4]]), "{mode}");
    }
}

#[test]
fn the_sealer_sleeps_unless_a_costly_copy_is_out_of_date() {
    let young_copy = format!("{}\nsealed.max_age_ms = 600000", costly_rule());
    let cases = [
        ("a cheap copy", String::new(), true),
        ("a still file", costly_rule(), false),
        ("a copy that may still be served", young_copy, true),
    ];
    for (case, policy, commits) in cases {
        let scratch = Scratch::with(SCHEMA);
        let server = serve(&scratch, &policy);
        let sealer = server.sealers()[0];
        eventually("the sealer waits", || status(sealer, "State").starts_with('S'));
        let before = sleeps(sealer);
        if commits {
            scratch.execute(&insert_note("unasked"));
        }
        sleep(TWO_LOOKS);
        assert_eq!(sleeps(sealer), before, "{case}");
    }
}

#[test]
fn a_background_run_stops_no_commit_although_a_call_may() {
    let scratch = Scratch::with(SCHEMA);
    let mut server = serve(&scratch, &format!("{}\nlimits.lock_ms = 5000", costly_rule()));
    let sealer = server.sealers()[0];
    let before = cpu_ticks(sealer);
    let owner = connect(&scratch.db);
    owner.busy_timeout(Duration::ZERO).unwrap();
    // Each commit makes the costly rule run again, so that a lock would be held for long.
    eventually("the sealer has read beside the owner", || {
        owner.execute_batch("UPDATE ballast SET x = x + 1").expect("no lock stops the commit");
        sleep(Duration::from_millis(100));
        cpu_ticks(sealer) >= before + 10
    });
    owner.execute_batch(&insert_note("latest")).expect("no lock stops the commit");
    assert_eq!(server.rows("SELECT count(*) FROM notes"), json!([[2]]));
}

#[test]
fn a_call_that_waited_for_a_failed_background_run_gets_a_run_of_its_own() {
    let scratch = Scratch::with(SCHEMA);
    let mut server = serve(&scratch, &costly_rule());
    let sealer = server.sealers()[0];
    signal(sealer, Signal::SIGSTOP);
    scratch.execute(&insert_note("latest"));
    sleep(TWO_LOOKS);
    let call = server.start_query("SELECT count(*) FROM notes");
    let_files_settle();
    signal(sealer, Signal::SIGKILL);
    assert_eq!(server.body(call)["rows"], json!([[2]]));
}

#[test]
fn a_sealer_that_dies_in_the_background_is_replaced_only_for_a_call() {
    let scratch = Scratch::with(SCHEMA);
    let mut server = serve(&scratch, &costly_rule());
    let sealer = server.sealers()[0];
    signal(sealer, Signal::SIGSTOP);
    scratch.execute(&insert_note("latest"));
    sleep(TWO_LOOKS);
    signal(sealer, Signal::SIGKILL);
    sleep(TWO_LOOKS);
    assert_eq!(server.sealers(), [0; 0]);
    assert_eq!(server.rows("SELECT count(*) FROM notes"), json!([[2]]));
}
