//! What the real processes hold: their descriptors and their environment.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::fcntl::{OFlag, open};
use shop_sql_config::{
    PolicyFile,
    roles::{DescriptorKind, ProcessRole},
};

use crate::support::*;

const WORKERS: usize = 2;

/// Panics at a descriptor of a kind that no role may hold.
fn held_by(pid: u32, stdio: &[PathBuf; 3], scratch: &Scratch) -> Vec<DescriptorKind> {
    let mut held = Vec::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fd")).unwrap() {
        let link = entry.unwrap().path();
        let number = link.file_name().unwrap().display();
        let target = fs::read_link(&link).unwrap().display().to_string();
        let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{number}")).unwrap();
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:")).unwrap().trim();
        let flags = i32::from_str_radix(flags, 8).unwrap()
            & (libc::O_ACCMODE | libc::O_APPEND | libc::O_PATH);
        // Not by its number, which a process that has closed it reuses.
        let is_stdio = |stream: usize| stdio[stream] == Path::new(&target);
        held.push(match (target.as_str(), flags) {
            _ if is_stdio(0) => DescriptorKind::Stdin,
            _ if is_stdio(1) => DescriptorKind::Stdout,
            _ if is_stdio(2) => DescriptorKind::Stderr,
            ("anon_inode:[signalfd]", _) => DescriptorKind::Signals,
            ("anon_inode:[eventpoll]", _) => DescriptorKind::Epoll,
            ("anon_inode:[eventfd]", _) => DescriptorKind::Waker,
            (socket, _) if socket.starts_with("socket:") => DescriptorKind::Channel,
            (pipe, libc::O_RDONLY) if pipe.starts_with("pipe:") => DescriptorKind::PipeIn,
            (pipe, libc::O_WRONLY) if pipe.starts_with("pipe:") => DescriptorKind::PipeOut,
            (file, libc::O_RDONLY) if file.starts_with(scratch.db.to_str().unwrap()) => {
                DescriptorKind::DatabaseFile
            }
            (folder, libc::O_PATH) if scratch.db.parent() == Some(Path::new(folder)) => {
                DescriptorKind::Folder
            }
            (copy, _) if copy.starts_with("/memfd:") => DescriptorKind::SealedCopyFile,
            (file, libc::O_RDONLY) if file.ends_with("/log") => DescriptorKind::AuditLogToRead,
            (file, libc::O_RDONLY) if file.ends_with("/key") => DescriptorKind::Key,
            (file, _)
                if scratch.root.join("log") == Path::new(file)
                    && flags == libc::O_WRONLY | libc::O_APPEND =>
            {
                DescriptorKind::AuditLog
            }
            _ => panic!("{} holds {target} with flags {flags:o}", status(pid, "Name")),
        });
    }
    held.sort();
    held
}

fn listed_for(role: ProcessRole, rules: &str) -> Vec<DescriptorKind> {
    let policy = PolicyFile { path: None, text: completed(rules) }.parse().unwrap();
    let each = role
        .allowed_descriptors(&policy)
        .into_iter()
        .map(|holding| [holding.per_process, &holding.per_worker.repeat(WORKERS)].concat());
    let mut listed: Vec<DescriptorKind> = each.flatten().collect();
    listed.sort();
    listed
}

#[test]
fn each_process_holds_the_descriptors_that_its_role_lists_and_no_other() {
    let scratch = Scratch::shop();
    let writer = connect(&scratch.db);
    writer.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (a)").unwrap();
    // As a careless host would pass one on. Other tests' servers may inherit it too, and close it.
    let inherited = open("/dev/zero", OFlag::O_RDONLY, nix::sys::stat::Mode::empty()).unwrap();
    // No role's list has this key, so none may keep it open.
    scratch.key("audit-key", &[1; 32]);
    let policy = "audit = { path = 'log', key_file = 'audit-key' }\nlimits.timeout_ms = 600000";
    let mut server = Server::start(inspectable(&mut scratch.command(policy)));
    drop(inherited);
    let stdio = [0, 1, 2]
        .map(|stream| fs::read_link(format!("/proc/{}/fd/{stream}", server.front())).unwrap());
    for _ in 0..WORKERS {
        server.start_query(&format!("SELECT ({ENDLESS}) FROM orders"));
    }
    let is_at_work = |pid: &u32| cpu_ticks(*pid) >= 10;
    eventually("every worker is in a query", || {
        server.workers().into_iter().filter(is_at_work).count() == WORKERS
    });

    let mut processes =
        vec![(ProcessRole::Supervisor, server.process.id()), (ProcessRole::Front, server.front())];
    processes.extend(server.workers().into_iter().map(|pid| (ProcessRole::Worker, pid)));
    for (role, pid) in processes {
        // The supervisor keeps no file that it has handed over, and in WAL mode there is no journal.
        let mut expected = listed_for(role, "");
        if let Some(at) = expected.iter().position(|&kind| kind == DescriptorKind::DatabaseFile) {
            expected.remove(at);
        }
        assert_eq!(held_by(pid, &stdio, &scratch), expected, "{role:?}");
    }
}

#[test]
fn under_sealed_hiding_only_the_sealer_holds_the_database_and_old_copies_are_freed() {
    let scratch = Scratch::with("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS quick");
    scratch.key("key", &[1; 32]);
    let rules = format!(
        "{SEALED}secrets.key_file = 'key'\ntables.t.rows = 'CASE WHEN quick THEN 1 ELSE ({ENDLESS}) END'"
    );
    let mut server = Server::start(inspectable(&mut scratch.command(&rules)));
    let stdio = [0, 1, 2]
        .map(|stream| fs::read_link(format!("/proc/{}/fd/{stream}", server.front())).unwrap());
    let_files_settle();
    let slow = format!("{} SELECT max(i) FROM n, t", numbers(3_000_000));
    for id in [server.start_query(&slow), server.start_query(&slow)] {
        assert_eq!(server.body(id)["rows"], json!([[3_000_000]]));
    }
    let copies = |server: &Server| {
        let folders = server.processes().into_iter();
        let links = folders.flat_map(|pid| {
            fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten()
        });
        let is_copy = |link: &PathBuf| {
            fs::read_link(link).is_ok_and(|to| to.to_string_lossy().starts_with("/memfd:"))
        };
        let files = links
            .map(|link| link.path())
            .filter(is_copy)
            .filter_map(|link| fs::metadata(link).ok());
        files.map(|file| file.ino()).collect::<BTreeSet<u64>>()
    };
    let old = copies(&server);
    assert_eq!(old.len(), 1);

    // Both workers are idle now, and only one of them gets the call that makes the copy old.
    let writer = connect(&scratch.db);
    writer.execute_batch("CREATE TABLE migrated (x)").unwrap();
    let_files_settle();
    server.query("SELECT 1");
    eventually("only the new copy is left", || copies(&server).is_disjoint(&old));

    writer.execute_batch("UPDATE t SET quick = 0").unwrap();
    server.start_query("SELECT 1");
    eventually("the sealer is at work", || cpu_ticks(server.sealers()[0]) > 20);
    let mut processes = vec![
        (ProcessRole::Sealer, server.sealers()[0]),
        (ProcessRole::Supervisor, server.process.id()),
    ];
    processes.extend(server.workers().into_iter().map(|pid| (ProcessRole::Worker, pid)));
    for (role, pid) in processes {
        let mut listed = listed_for(role, &rules);
        for held in held_by(pid, &stdio, &scratch) {
            listed.remove(
                listed
                    .iter()
                    .position(|&kind| kind == held)
                    .unwrap_or_else(|| panic!("{role:?} holds {held:?}")),
            );
        }
    }
}

#[test]
fn no_process_keeps_a_variable_but_the_time_zone() {
    let scratch = Scratch::shop();
    let mut command = scratch.command("");
    let mut server =
        Server::start(inspectable(command.env("API_KEY", "hunter2").env("TZ", "EST5")));
    assert_eq!(server.rows("SELECT time('2026-01-01 12:00', 'localtime')"), json!([["07:00:00"]]));
    assert_eq!(server.processes().len(), 3);
    for pid in server.processes() {
        // The memory that held the variables at the start, as it is now.
        let memory = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
        assert_eq!(memory.replace('\0', ""), "TZ=EST5", "{}", status(pid, "Name"));
    }
}
