//! The records that a front writes to the audit log. They hold what was asked and how it ended, and
//! never a value of a result.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    io,
};

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use shop_sql_config::ServerConfig;
use shop_sql_messages::{failure::truncate_with_mark, json::to_json};

use crate::{output::describe_io_error, policy_text};

/// The keys that a front may put into an audit record, separated by spaces: those of `StartRecord`
/// and `CallRecord`. In the team service, the process that writes the log refuses any other key.
pub const RECORD_KEYS_ALLOWED_FROM_FRONT: &str = "version database databases policy_sha256 sandbox uid pid variables \
    tool arguments outcome rows duration_ms bytes tables tables_truncated";

/// A function that appends one record to the audit log. It takes the record's event name, and the
/// record's details as a JSON object.
type AppendRecordFn = Box<dyn Fn(&str, &str) -> io::Result<()> + Send + Sync>;

/// A front's handle for writing records to the audit log.
pub struct AuditLog {
    /// Appends one record: to the log's file in a launched server, and through the clerk process in
    /// the team service.
    append_record: AppendRecordFn,
    /// The values of the policy's variables, if each call's record repeats them.
    variables_in_call_records: Option<BTreeMap<String, Value>>,
}

/// The facts about a launch of the server that its first audit record gives. They are gathered
/// before the front is confined, since they take system calls which the front may not make.
pub struct LaunchFacts {
    /// The id of the Unix user as whom the server runs.
    pub uid: u32,
    /// The id of the process that was launched, which is the front's parent.
    pub pid: u32,
    /// The version of the kernel's Landlock interface, or a text that says why Landlock is missing.
    pub landlock_abi: Result<u32, &'static str>,
}

/// The details of a session's first audit record, which say what is served, under which policy and
/// sandbox, and by which process.
#[derive(Serialize)]
struct StartRecord<'a> {
    /// The version of the server.
    version: &'a str,
    /// The path of the main database.
    database: String,
    /// The path of each attached database, by the database's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    databases: BTreeMap<&'a str, String>,
    /// The SHA-256 hash of the policy file, in hex.
    policy_sha256: String,
    sandbox: LoggedSandboxLayers,
    uid: u32,
    pid: u32,
    /// The value of each of the policy's variables, by the variable's name.
    variables: BTreeMap<String, Value>,
}

/// The kernel features that confine the server, as a session's first audit record lists them.
#[derive(Serialize)]
struct LoggedSandboxLayers {
    /// The version of the kernel's Landlock interface, or null if the server runs without Landlock.
    landlock_abi: Option<u32>,
    /// Whether a seccomp filter confines the server. It is always true, since the server does not
    /// run without one.
    seccomp: bool,
}

/// The details of the audit record that is written before a query streams all its rows.
#[derive(Serialize)]
struct ExportRecord<'a> {
    tool: &'a str,
    arguments: &'a RawValue,
}

/// The details of the audit record of one tool call.
#[derive(Serialize)]
pub struct CallRecord<'a> {
    /// The name of the tool that was called, as the caller sent it.
    pub tool: &'a str,
    /// The call's arguments, as the JSON that the caller sent.
    pub arguments: &'a RawValue,
    /// How the call ended: `ok`, `cancelled` or an error code.
    pub outcome: &'a str,
    /// The number of rows in the call's reply, as the worker reported it.
    pub rows: u64,
    /// How many milliseconds the call took, including its wait for a worker.
    pub duration_ms: u128,
    /// The length of the reply's text, including any streamed rows.
    pub bytes: u64,
    /// The names of the visible tables and views that the call read, as the worker reported them.
    pub tables: &'a BTreeSet<String>,
    /// Whether the call read more tables than the audit record lists.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tables_truncated: bool,
}

/// The details of a call's audit record, with the caller's variables if the log repeats them.
#[derive(Serialize)]
struct CallRecordWithVariables<'a> {
    #[serde(flatten)]
    call: &'a CallRecord<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variables: Option<&'a BTreeMap<String, Value>>,
}

/// Returns the value of each of the policy's variables, by the variable's name.
fn variables_as_json(config: &ServerConfig) -> BTreeMap<String, Value> {
    config.variables.iter().map(|(name, value)| (name.clone(), value.to_json())).collect()
}

/// Returns a call's arguments as the audit log holds them, with their `sql` cut at `max_sql_bytes`.
/// Longer SQL is refused, so nothing that runs is left out of the log.
pub fn arguments_with_sql_cut(arguments: &Value, max_sql_bytes: usize) -> Cow<'_, Value> {
    match arguments["sql"].as_str() {
        Some(sql) if sql.len() > max_sql_bytes => {
            let mut shortened = arguments.clone();
            shortened["sql"] = truncate_with_mark(sql, max_sql_bytes).into();
            Cow::Owned(shortened)
        }
        _ => Cow::Borrowed(arguments),
    }
}

impl AuditLog {
    /// Writes a session's `start` record through `append_record`, and returns the handle for
    /// writing the session's other audit records.
    pub fn open_with_start_record(
        append_record: AppendRecordFn,
        &LaunchFacts { uid, pid, landlock_abi }: &LaunchFacts,
        config: &ServerConfig,
    ) -> Result<Self, String> {
        let log = Self { append_record, variables_in_call_records: None };
        let details = StartRecord {
            version: env!("CARGO_PKG_VERSION"),
            database: config.database_name(),
            databases: config.attached_paths(),
            policy_sha256: policy_text::policy_file_sha256(&config.policy_file),
            sandbox: LoggedSandboxLayers { landlock_abi: landlock_abi.ok(), seccomp: true },
            uid,
            pid,
            variables: variables_as_json(config),
        };
        log.write_record("start", details).map_err(|cause| {
            format!("cannot write the audit log: {}", describe_io_error(&cause))
        })?;
        Ok(log)
    }

    /// Makes each call's record repeat the policy's variables. In a log that many tenants share, one
    /// record then says whose data was read, even after its `start` record has been rotated away.
    pub fn with_variables_in_call_records(self, config: &ServerConfig) -> Self {
        Self { variables_in_call_records: Some(variables_as_json(config)), ..self }
    }

    /// Writes the audit record of a tool call that has ended.
    pub fn write_call_record(&self, call: &CallRecord) -> io::Result<()> {
        let variables = self.variables_in_call_records.as_ref();
        self.write_record("call", CallRecordWithVariables { call, variables })
    }

    /// Writes the audit record which says that a query is about to stream all its rows.
    pub fn write_export_record(&self, tool: &str, arguments: &RawValue) -> io::Result<()> {
        self.write_record("export", ExportRecord { tool, arguments })
    }

    /// Writes the last audit record of the session, which says that the server is ending in good
    /// order.
    pub fn write_stop_record(&self) -> io::Result<()> {
        (self.append_record)("stop", "{}")
    }

    /// Writes an audit record of the kind `event`, with the fields of `details` as its keys.
    fn write_record(&self, event: &str, details: impl Serialize) -> io::Result<()> {
        (self.append_record)(event, &to_json(&details))
    }
}
