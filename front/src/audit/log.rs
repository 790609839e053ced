//! The audit log's records. They hold what was asked and how it ended, never a result's values.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::unix::process::parent_id,
};

use nix::unistd::getuid;
use serde::Serialize;
use serde_json::{Value, value::RawValue};
use shop_sql_config::Config;
use shop_sql_messages::json::to_json;
use shop_sql_sandbox::files;

use crate::{output::io_cause, policy_text};

/// The keys of `StartRecord` and `CallRecord`. The team's clerk takes no other from a front.
pub const FRONTS_KEYS: &str = "version database databases policy_sha256 sandbox uid pid variables \
    tool arguments outcome rows duration_ms bytes tables tables_truncated";

/// Takes an event's name, and its details as a JSON object.
type Append = Box<dyn Fn(&str, &str) -> io::Result<()> + Send + Sync>;

pub struct AuditLog(Append);

/// What cannot be found out once confined.
pub struct Launch {
    uid: u32,
    pid: u32,
    /// The error says why there is no Landlock.
    pub landlock_abi: Result<u32, &'static str>,
}

impl Launch {
    pub fn of_this_process() -> Self {
        // A front's parent is the process that was launched.
        Self { uid: getuid().as_raw(), pid: parent_id(), landlock_abi: files::kernel_abi() }
    }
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
        append: Append,
        &Launch { uid, pid, landlock_abi }: &Launch,
        config: &Config,
    ) -> Result<Self, String> {
        let log = Self(append);
        let details = StartRecord {
            version: env!("CARGO_PKG_VERSION"),
            database: config.database_name(),
            databases: config.attached_paths(),
            policy_sha256: policy_text::sha256(&config.policy_file),
            sandbox: Sandbox { landlock_abi: landlock_abi.ok(), seccomp: true },
            uid,
            pid,
            variables: config
                .variables
                .iter()
                .map(|(name, value)| (name, value.to_json()))
                .collect(),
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
        self.0("stop", "{}")
    }

    fn append(&self, event: &str, details: impl Serialize) -> io::Result<()> {
        self.0(event, &to_json(&details))
    }
}
