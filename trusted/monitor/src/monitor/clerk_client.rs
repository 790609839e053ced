//! The monitor's side of the clerk. The clerk is the confined process that writes the team's audit
//! log, and that counts the bytes which each caller has used in a day.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        socket::{SockFlag, SockType},
    },
};
use serde_json::{Value, json};
use shop_sql_ipc::{
    frame,
    team::{CallerRefusal, MAX_MONITOR_MESSAGE_BYTES, MonitorFigures, MonitorToClerk},
};
use shop_sql_supervisor::{
    open_audit_log, open_audit_log_to_read, open_key_file, open_stdout_as_audit_log,
};

use crate::{
    callers::Admission,
    child::{MonitorChild, unix_socket_pair},
    child_init::ChildKind,
    team_config::TeamConfig,
};

/// The most refusals of one caller, or of all strangers together, that get an audit record of their
/// own in one `REFUSAL_PERIOD`. Further ones are only counted, so that nobody can fill the log.
const MAX_LOGGED_REFUSALS_PER_PERIOD: u64 = 20;
/// The most callers whose refusals are counted apart in one `REFUSAL_PERIOD`. The refusals of
/// further callers are counted with those of strangers.
const MAX_REFUSED_CALLERS_PER_PERIOD: usize = 64;
/// The length of the period over which the number of logged refusals is limited.
const REFUSAL_PERIOD: Duration = Duration::from_secs(10);
/// How long a clerk that is told to stop has for its last records, before the monitor kills it.
const CLERK_EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const BYTES_PER_MIB: u64 = 1 << 20;

/// The monitor's handle on the clerk process, with the state that must outlast any one clerk.
pub struct ClerkClient {
    /// The clerk process, or `None` while the monitor has none.
    pub process: Option<MonitorChild>,
    /// The memory file in which the clerk counts each caller's bytes of the day. The monitor keeps
    /// the file open, so that the counts survive when a clerk is replaced.
    usage_file: OwnedFd,
    /// The number that identifies each caller in the usage file, by the caller's name.
    caller_ids: HashMap<String, u32>,
    /// When the present period for counting refusals began.
    refusal_period_start: Instant,
    /// How many connections and requests have been refused in the present period, by the caller's
    /// name. Strangers have no name.
    refusals_in_period: HashMap<Option<String>, u64>,
    /// How many connections and requests have been refused since the service started.
    total_refusals: u64,
    /// The clerk's end of the socket for health checks. The monitor holds both ends, and reads
    /// neither, so that the clerk and the HTTP process can each be replaced alone.
    health_socket_of_clerk: OwnedFd,
    /// The HTTP process's end of the socket for health checks.
    health_socket_of_http: OwnedFd,
}

/// Opens the team's audit log for appending, and once more for reading if it can be read. Returns
/// the files in that order, or no file if the team has no audit log.
fn open_audit_log_files(team: &TeamConfig) -> Result<Vec<File>, String> {
    let Some(path) = &team.audit.path else { return Ok(Vec::new()) };
    let (for_appending, path) = if team.audit.logs_to_stdout() {
        let stdout = open_stdout_as_audit_log()
            .map_err(|cause| format!("cannot write the audit log to stdout: {cause}"))?;
        (stdout, Path::new("/proc/self/fd/1"))
    } else {
        (open_audit_log(path)?, path.as_path())
    };
    match open_audit_log_to_read(&for_appending, path) {
        Some(for_reading) => Ok(vec![for_appending, for_reading]),
        None => Ok(vec![for_appending]),
    }
}

impl ClerkClient {
    /// Creates an empty usage file. No clerk process is started yet.
    pub fn new() -> io::Result<Self> {
        let (health_socket_of_clerk, health_socket_of_http) =
            unix_socket_pair(SockType::SeqPacket, SockFlag::SOCK_NONBLOCK)?;
        Ok(Self {
            process: None,
            usage_file: memfd_create(c"shop-sql-ledger", MFdFlags::MFD_CLOEXEC)?,
            caller_ids: HashMap::new(),
            refusal_period_start: Instant::now(),
            refusals_in_period: HashMap::new(),
            total_refusals: 0,
            health_socket_of_clerk,
            health_socket_of_http,
        })
    }

    /// Returns whether a clerk process has been started and has not exited.
    pub fn is_clerk_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|clerk| !clerk.has_exited())
    }

    /// Starts a clerk process, gives it the audit log and its key, and has it log a `start` record.
    pub fn start_clerk(&mut self, team: &TeamConfig) -> Result<(), String> {
        let log_files = open_audit_log_files(team)?;
        let audit_key = team.audit.key_file.as_deref().map(open_key_file).transpose()?;
        let mut handed = vec![self.usage_file.as_fd(), self.health_socket_of_clerk.as_fd()];
        if let Some(key) = &audit_key {
            handed.push(key.as_fd());
        }
        let clerk =
            MonitorChild::start(&ChildKind::Clerk, team.strictest_landlock_requirement(), &handed)
                .map_err(|cause| format!("cannot start the clerk: {cause}"))?;
        self.process = Some(clerk);
        self.switch_log(&log_files, "start", team);
        Ok(())
    }

    /// Opens the audit log again by its path, and has the clerk go on there with a record of
    /// `event`.
    pub fn reopen_log(&mut self, event: &str, team: &TeamConfig) -> Result<(), String> {
        let log_files = open_audit_log_files(team)?;
        self.switch_log(&log_files, event, team);
        Ok(())
    }

    /// Makes the clerk write all later records to `log_files`, starting with a record of `event`
    /// that names the program's version and the team file.
    fn switch_log(&mut self, log_files: &[File], event: &str, team: &TeamConfig) {
        let Some(clerk) = &mut self.process else { return };
        let attached: Vec<_> = log_files.iter().map(File::as_fd).collect();
        let daily_bytes_per_caller = team.limits.log_mib.saturating_mul(BYTES_PER_MIB);
        let sent =
            clerk.send_or_queue(&MonitorToClerk::SwitchLog { daily_bytes_per_caller }, &attached);
        if sent.is_err() {
            // The clerk is killed, since it would go on writing to a rotated log and lose records.
            self.process = None;
            return;
        }
        let details = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "team": team.team_file_path,
            "team_sha256": team.team_file_sha256,
            "pid": std::process::id(),
        });
        self.log_service_event(event, None, details);
    }

    /// Returns the number that identifies a caller, and assigns the next free one to a new caller.
    /// A caller keeps the number for as long as the service runs.
    pub fn id_of_caller(&mut self, caller_name: &str) -> u32 {
        let next_free_id = self.caller_ids.len() as u32;
        *self.caller_ids.entry(caller_name.into()).or_insert(next_free_id)
    }

    /// Creates a socket between the clerk and a new front, and tells the clerk whose records arrive
    /// on it. Returns the front's end of the socket.
    pub fn open_socket_for_front(&mut self, admission: &Admission) -> io::Result<OwnedFd> {
        let (front_end, clerk_end) = unix_socket_pair(SockType::Stream, SockFlag::empty())?;
        fcntl(&clerk_end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let message = MonitorToClerk::AddFront {
            caller_name: admission.caller_name.clone(),
            role_name: admission.role.name.clone(),
            logged_claims: admission.token_label.clone().and_then(|label| label.logged_claims),
            caller_id: self.id_of_caller(&admission.caller_name),
        };
        let Some(clerk) = &mut self.process else {
            return Err(io::Error::other("the audit log is not open"));
        };
        clerk.send_or_queue(&message, &[clerk_end.as_fd()])?;
        Ok(front_end)
    }

    /// Returns the socket on which the HTTP process asks the clerk whether the log can be written.
    pub fn health_socket(&self) -> BorrowedFd<'_> {
        self.health_socket_of_http.as_fd()
    }

    /// Creates a socket on which the clerk answers a new metrics process, and returns that
    /// process's end.
    pub fn open_socket_for_metrics(&self) -> io::Result<OwnedFd> {
        let (reader_end, clerk_end) = unix_socket_pair(SockType::Stream, SockFlag::SOCK_NONBLOCK)?;
        let Some(clerk) = &self.process else {
            return Err(io::Error::other("the audit log is not open"));
        };
        clerk.try_send(&MonitorToClerk::AddMetricsReader, &[clerk_end.as_fd()])?;
        Ok(reader_end)
    }

    /// Sends the clerk the monitor's figures for the metrics, without waiting.
    pub fn send_figures(&self, figures: &MonitorFigures) -> io::Result<()> {
        let Some(clerk) = &self.process else {
            return Err(io::Error::other("the audit log is not open"));
        };
        let message = MonitorToClerk::SetFigures(figures.clone());
        if frame::encode_frame(&message).len() > MAX_MONITOR_MESSAGE_BYTES {
            return Err(io::Error::other("the roles' names together are too long"));
        }
        clerk.try_send(&message, &[])
    }

    /// Returns how many connections and requests have been refused since the service started.
    pub fn total_refusals(&self) -> u64 {
        self.total_refusals
    }

    /// Counts a refused connection or request, and logs it unless too many of the same caller's
    /// have been logged lately. So strangers cannot crowd a named caller out of the log.
    pub fn log_refusal(&mut self, refusal: &CallerRefusal) {
        self.total_refusals += 1;
        let is_counted_apart = self.refusals_in_period.contains_key(&refusal.caller_name)
            || self.refusals_in_period.len() < MAX_REFUSED_CALLERS_PER_PERIOD;
        let counted_as = if is_counted_apart { refusal.caller_name.clone() } else { None };
        let count = self.refusals_in_period.entry(counted_as).or_default();
        *count += 1;
        if *count <= MAX_LOGGED_REFUSALS_PER_PERIOD {
            let details = json!({ "reason": refusal.reason });
            self.log_service_event("refusal", refusal.caller_name.clone(), details);
        }
    }

    /// Ends the present period for counting refusals, if it has lasted longer than
    /// `REFUSAL_PERIOD`.
    pub fn end_refusal_period_if_due(&mut self) {
        if self.refusal_period_start.elapsed() > REFUSAL_PERIOD {
            self.end_refusal_period();
        }
    }

    /// Logs how many of the present period's refusals got no record of their own, and starts a new
    /// period.
    fn end_refusal_period(&mut self) {
        self.refusal_period_start = Instant::now();
        for (caller_name, count) in std::mem::take(&mut self.refusals_in_period) {
            let unlogged_count = count.saturating_sub(MAX_LOGGED_REFUSALS_PER_PERIOD);
            if unlogged_count > 0 {
                let details = json!({ "reason": "There were too many to log each.", "count": unlogged_count });
                self.log_service_event("refusal", caller_name, details);
            }
        }
    }

    /// Asks the clerk to log an event of the service itself. The record is dropped if the clerk's
    /// queue is full.
    fn log_service_event(&mut self, event: &str, caller_name: Option<String>, details: Value) {
        let Some(clerk) = &mut self.process else { return };
        let message = MonitorToClerk::LogServiceEvent {
            event: event.into(),
            caller_name,
            details: details.to_string(),
        };
        let _ = clerk.send_or_queue(&message, &[]);
    }

    /// Tells the clerk to finish the audit log, and waits for it to exit. Call this once the fronts
    /// have ended, so that each front's session gets its last record.
    pub fn stop_clerk(&mut self) {
        self.end_refusal_period();
        let running_clerk = self.process.take();
        if let Some(mut clerk) = running_clerk {
            clerk.send_queued();
            clerk.close_channel();
            clerk.wait_or_kill(Instant::now() + CLERK_EXIT_TIMEOUT);
        }
    }
}
