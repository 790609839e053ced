//! The audit log's records. They hold what was asked and how it ended, never a result's values.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    os::{fd::AsFd, unix::process::parent_id},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use nix::{poll::PollFlags, unistd::getuid};
use serde::Serialize;
use serde_json::{Value, value::RawValue};
use shop_sql_policy::Config;
use shop_sql_sandbox::descriptors;
use shop_sql_wire::json::to_json;

use super::chain::{Chain, hex};
use crate::{
    output::{diagnostics::is_ready, inert::inert_json, io_cause},
    policy_text,
    supervisor_link::SupervisorLink,
};

/// How long a log that is a pipe may stay full.
const PATIENCE_MS: u16 = 1000;

pub struct AuditLog {
    file: File,
    chain: Chain,
    session: String,
    position: Mutex<Position>,
    supervisor: Arc<SupervisorLink>,
}

#[derive(Default)]
struct Position {
    seq: u64,
    previous: Option<String>,
    /// A failed write left half a line, which must not swallow the next record.
    ends_midline: bool,
    /// The file's length, unless another server has written since.
    length: usize,
}

/// What tells this launch from others.
pub struct Launch {
    session: String,
    uid: u32,
    pid: u32,
}

impl Launch {
    /// Call before confinement.
    pub fn new() -> io::Result<Self> {
        let session: [u8; 16] = shop_sql_sandbox::c_library::random_bytes()
            .map_err(|cause| io::Error::other(format!("no random bytes: {cause}")))?;
        // The supervisor is the process that the host launched.
        Ok(Self { session: hex(&session), uid: getuid().as_raw(), pid: parent_id() })
    }
}

#[derive(Serialize)]
struct Record<'a, Details> {
    event: &'a str,
    time: String,
    #[serde(flatten)]
    details: Details,
    session: &'a str,
    seq: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous: Option<&'a str>,
}

#[derive(Serialize)]
struct StartRecord<'a> {
    version: &'a str,
    database: String,
    /// The attached ones' paths, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    databases: BTreeMap<&'a str, String>,
    policy_sha256: String,
    sandbox: Sandbox,
    uid: u32,
    pid: u32,
    variables: BTreeMap<&'a String, Value>,
}

#[derive(Serialize)]
struct Sandbox {
    /// Null when running without Landlock.
    landlock_abi: Option<u32>,
    seccomp: bool,
}

#[derive(Serialize)]
struct ExportRecord<'a> {
    tool: &'a str,
    arguments: &'a RawValue,
}

#[derive(Serialize)]
pub struct CallRecord<'a> {
    pub tool: &'a str,
    pub arguments: &'a RawValue,
    pub outcome: &'a str,
    pub rows: u64,
    pub duration_ms: u128,
    pub bytes: u64,
    pub tables: &'a BTreeSet<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tables_truncated: bool,
}

impl AuditLog {
    pub fn start(
        file: File,
        key: Option<&File>,
        Launch { session, uid, pid }: Launch,
        config: &Config,
        landlock_abi: Option<u32>,
        supervisor: Arc<SupervisorLink>,
    ) -> Result<Self, String> {
        let log = Self { file, chain: Chain::new(key)?, session, position: Mutex::default(), supervisor };
        let details = StartRecord {
            version: env!("CARGO_PKG_VERSION"),
            database: config.database_name(),
            databases: config.attached_paths(),
            policy_sha256: policy_text::sha256(&config.policy_file),
            sandbox: Sandbox { landlock_abi, seccomp: true },
            uid,
            pid,
            variables: config.variables.iter().map(|(name, value)| (name, value.to_json())).collect(),
        };
        log.append("start", details)
            .map(|()| log)
            .map_err(|cause| format!("cannot write the audit log: {}", io_cause(&cause)))
    }

    pub fn call(&self, details: &CallRecord) -> io::Result<()> {
        self.append("call", details)
    }

    pub fn export(&self, tool: &str, arguments: &RawValue) -> io::Result<()> {
        self.append("export", ExportRecord { tool, arguments })
    }

    pub fn stop(&self) -> io::Result<()> {
        self.append("stop", ())
    }

    fn append(&self, event: &str, details: impl Serialize) -> io::Result<()> {
        let mut position = self.position.lock().expect("nothing panics while it is held");
        let mut record = inert_json(&to_json(&Record {
            event,
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            details,
            session: &self.session,
            seq: position.seq,
            previous: position.previous.as_deref(),
        }));
        let chain = self.chain.add_to(&mut record);
        let length = descriptors::status(&self.file)?.st_size as usize;
        if length != position.length && length > 0 {
            position.ends_midline = self.supervisor.log_ends_midline()?;
        }
        let line = format!("{}{record}\n", if position.ends_midline { "\n" } else { "" });
        let mut rest = line.as_bytes();
        let written = self.write(&mut rest, &mut position.ends_midline);
        position.length = length + line.len() - rest.len();
        // A record that lacks only its line break is whole. Any less leaves its place to the next one.
        if rest.len() <= 1 {
            position.seq += 1;
            position.previous = Some(chain);
        }
        written?;
        match descriptors::status(&self.file)? {
            file if file.st_nlink == 0 && file.st_mode & libc::S_IFMT == libc::S_IFREG => {
                Err(io::Error::other("it has been deleted"))
            }
            _ => Ok(()),
        }
    }

    /// In one `write` where the file takes it, so that servers can share a log.
    fn write(&self, rest: &mut &[u8], ends_midline: &mut bool) -> io::Result<()> {
        while !rest.is_empty() {
            match (&self.file).write(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    *ends_midline = rest[written - 1] != b'\n';
                    *rest = &rest[written..];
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
