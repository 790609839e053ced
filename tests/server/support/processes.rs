//! A server's processes, as `/proc` shows them.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

pub const FRONT: &str = "shop-sql-front";
pub const WORKER: &str = "shop-sql-worker";

/// A field of `/proc/PID/status`. Empty once the process is gone.
pub fn status(pid: u32, field: &str) -> String {
    let all = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    all.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().trim().into()
}

pub fn kibibytes(pid: u32, field: &str) -> u64 {
    status(pid, field).trim_end_matches(" kB").parse().unwrap_or(0)
}

pub fn is_alive(pid: u32) -> bool {
    status(pid, "State").starts_with(['R', 'S', 'D', 'T'])
}

pub fn children(parent: u32, name: &str) -> Vec<u32> {
    let all =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&pid| {
        status(pid, "PPid") == parent.to_string() && status(pid, "Name") == name && is_alive(pid)
    })
    .collect()
}

/// The process may have ended already.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}
