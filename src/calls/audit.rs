//! The audit log's records. They hold what was asked and how it ended, never a result's values.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::Mutex,
    time::{Duration, SystemTime},
};

use nix::poll::PollFlags;
use serde::Serialize;
use serde_json::value::RawValue;
use shop_sql_policy::Config;
use shop_sql_wire::replies::to_json;

use crate::{
    output::{diagnostics::is_ready, inert::inert_json},
    policy_text,
};

/// How long a log that is a pipe may stay full.
const PATIENCE_MS: u16 = 1000;

pub struct AuditLog {
    file: File,
    /// A failed write left half a line, which must not swallow the next record.
    ends_midline: Mutex<bool>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Record<'a> {
    Start {
        time: String,
        version: &'a str,
        database: String,
        policy_sha256: String,
        sandbox: Sandbox,
    },
    Call {
        time: String,
        tool: &'a str,
        arguments: &'a RawValue,
        outcome: &'a str,
        rows: u64,
        duration_ms: u128,
    },
}

#[derive(Serialize)]
struct Sandbox {
    /// Null when running without Landlock.
    landlock_abi: Option<u32>,
    seccomp: bool,
}

impl AuditLog {
    pub fn start(file: File, config: &Config, landlock_abi: Option<u32>) -> Result<Self, String> {
        let log = Self { file, ends_midline: Mutex::new(false) };
        let started = log.append(&Record::Start {
            time: now(),
            version: env!("CARGO_PKG_VERSION"),
            database: config.database_name(),
            policy_sha256: policy_text::sha256(&config.policy_file),
            sandbox: Sandbox { landlock_abi, seccomp: true },
        });
        started.map(|()| log).map_err(|cause| format!("cannot write the audit log: {cause}"))
    }

    pub fn call(
        &self,
        tool: &str,
        arguments: &RawValue,
        outcome: &str,
        rows: u64,
        took: Duration,
    ) -> io::Result<()> {
        self.append(&Record::Call {
            time: now(),
            tool,
            arguments,
            outcome,
            rows,
            duration_ms: took.as_millis(),
        })
    }

    /// In one `write` where the file takes it, so that servers can share a log.
    fn append(&self, record: &Record) -> io::Result<()> {
        let mut ends_midline = self.ends_midline.lock().expect("nothing panics while it is held");
        let line = format!("{}{}\n", if *ends_midline { "\n" } else { "" }, inert_json(&to_json(record)));
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            match (&self.file).write(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    *ends_midline = rest[written - 1] != b'\n';
                    rest = &rest[written..];
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && self.gets_room() => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }

    fn gets_room(&self) -> bool {
        is_ready(self.file.as_fd(), PollFlags::POLLOUT, PATIENCE_MS)
    }
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}
