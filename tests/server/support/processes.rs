//! A server's processes, as `/proc` shows them.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    os::{fd::AsRawFd, unix::process::CommandExt},
    path::Path,
    process::Command,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

pub const FRONT: &str = "shop-sql-front";
pub const SEALER: &str = "shop-sql-sealer";
pub const WORKER: &str = "shop-sql-worker";

/// A field of `/proc/PID/status`. Empty once the process is gone.
pub fn status(pid: u32, field: &str) -> String {
    let all = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    all.lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
        .unwrap_or_default()
        .trim()
        .into()
}

pub fn kibibytes(pid: u32, field: &str) -> u64 {
    status(pid, field).trim_end_matches(" kB").parse().unwrap_or(0)
}

/// The time that it has spent in its own code.
pub fn cpu_ticks(pid: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.split(' ').nth(13).map_or(0, |ticks| ticks.parse().unwrap())
}

pub fn is_alive(pid: u32) -> bool {
    status(pid, "State").starts_with(['R', 'S', 'D', 'T'])
}

pub fn children(parent: u32, name: &str) -> Vec<u32> {
    let all = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&pid| {
        status(pid, "PPid") == parent.to_string() && status(pid, "Name") == name && is_alive(pid)
    })
    .collect()
}

/// Whether `text` is in a file of a sealed copy that an inspectable supervisor has open.
pub fn copy_holds(supervisor: u32, text: &str) -> bool {
    let is_copy = |link: &Path| {
        fs::read_link(link).is_ok_and(|name| name.to_string_lossy().contains("shop-sql-copy"))
    };
    for entry in fs::read_dir(format!("/proc/{supervisor}/fd")).unwrap().flatten() {
        if !is_copy(&entry.path()) {
            continue;
        }
        // The descriptor's number may pass to another file meanwhile, so the name is tested again.
        let Ok(mut file) = fs::File::open(entry.path()) else { continue };
        if is_copy(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref()) {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).unwrap();
            if String::from_utf8_lossy(&bytes).contains(text) {
                return true;
            }
        }
    }
    false
}

/// The process may have ended already.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}

/// Where one of `rules` matches, or there is none, the command's `call` does nothing and gives `errno`, which may be 0.
#[allow(unsafe_code)]
pub fn faking(
    command: &mut Command,
    call: i64,
    rules: Vec<SeccompRule>,
    errno: i32,
) -> &mut Command {
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let faked = SeccompAction::Errno(errno as u32);
    let filter = SeccompFilter::new(
        BTreeMap::from([(call, rules)]),
        SeccompAction::Allow,
        faked,
        architecture,
    );
    let program: BpfProgram = filter.unwrap().try_into().unwrap();
    // SAFETY: applying a compiled filter makes two system calls and does not allocate.
    unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&program).map_err(|_| std::io::ErrorKind::Other.into())
        })
    }
}

/// Keeps the processes dumpable, since otherwise only root may look into them.
pub fn inspectable(command: &mut Command) -> &mut Command {
    let option = libc::PR_SET_DUMPABLE as u64;
    let condition =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, option).unwrap();
    faking(command, libc::SYS_prctl, vec![SeccompRule::new(vec![condition]).unwrap()], 0)
}
