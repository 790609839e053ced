//! The clerk: the one process that holds the team's audit log and its key, and that counts the
//! bytes which each caller has used in a day. It also keeps the metrics, and answers health checks.
//!
//! Each front has its own socket to the clerk, and the monitor has told the clerk whose socket that
//! is. The clerk adds the caller's name to each record itself, so no front can write under another
//! caller's name.
//!
//! The counts are in the *usage file*, a memory file that the monitor keeps when a clerk is
//! replaced. The file has two counters for each caller: one for replies, and one for audit records.
//! A counter is two little-endian 64-bit numbers: a day, counted from the Unix epoch, and that
//! day's bytes.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::fs::FileExt},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, UNIX_EPOCH},
};

use serde::de::IgnoredAny;
use shop_sql_console::{
    diagnostics::print_message_without_blocking,
    printing::{EXIT_SUCCESS, describe_io_error, report_cannot_start},
};
use shop_sql_front::audit::{
    AuditChainHasher, AuditLogFile, AuditSession, RECORD_KEYS_ALLOWED_FROM_FRONT,
};
use shop_sql_ipc::{
    frame::MAX_FRAME_BYTES,
    team::{MAX_MONITOR_MESSAGE_BYTES, MonitorToClerk},
};
use shop_sql_messages::json::is_one_line;
use shop_sql_sandbox::profile::Confined;
use tokio::task::JoinSet;

use crate::{
    clerk_link::{ClerkReply, ClerkRequest},
    link::{AsyncSocket, discard_finished_tasks},
    metrics::ServiceMetrics,
};

const SECONDS_PER_DAY: u64 = 24 * 3600;
/// How long after a failed write to the audit log a health check may try another.
const LOG_RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Everything that the clerk process is given at its start.
pub struct ClerkInputs {
    /// The non-blocking channel to the monitor.
    pub monitor_channel: OwnedFd,
    /// The memory file in which each caller's bytes of the day are counted.
    pub usage_file: File,
    /// The non-blocking socket on which the HTTP process asks whether the log can be written.
    pub health_socket: OwnedFd,
    /// The file with the secret key that authenticates the audit log's records, if there is one.
    pub audit_key: Option<File>,
    /// The function that tells whether an audit log's last line lacks its line break.
    pub log_ends_midline: fn(&File) -> bool,
}

/// The state of the clerk process, which the tasks that serve the monitor and the fronts share.
struct Clerk {
    /// The audit log that records are appended to, or `None` if the team has no audit log.
    log: Mutex<Option<AuditLogFile>>,
    /// When the latest write to the audit log ended, if that write failed.
    last_write_failed_at: Mutex<Option<Instant>>,
    /// The session of the records that are about the service itself.
    service_session: Mutex<AuditSession>,
    metrics: ServiceMetrics,
    /// Computes the hash that links each audit record to the one before it.
    chain: AuditChainHasher,
    /// The memory file in which each caller's bytes of the day are counted.
    usage_file: File,
    /// How many bytes of audit records one caller may cause in a day.
    daily_log_bytes_per_caller: AtomicU64,
    /// The function that tells whether an audit log's last line lacks its line break.
    log_ends_midline: fn(&File) -> bool,
}

/// The position of one daily byte counter in the clerk's usage file.
#[derive(Clone, Copy)]
struct UsageCounterIndex(u32);

impl UsageCounterIndex {
    /// Returns the position of the counter for the bytes of replies that a caller has received.
    fn for_replies(caller_id: u32) -> Self {
        Self(2 * caller_id)
    }

    /// Returns the position of the counter for the bytes of audit records that a caller has caused.
    fn for_audit_records(caller_id: u32) -> Self {
        Self(2 * caller_id + 1)
    }
}

/// Runs the confined clerk until the monitor closes its channel and every front has disconnected.
/// Returns the exit status.
pub async fn run_clerk(_: Confined, inputs: ClerkInputs) -> i32 {
    let ClerkInputs { monitor_channel, usage_file, health_socket, audit_key, log_ends_midline } =
        inputs;
    let chain = match AuditChainHasher::new(audit_key.as_ref()) {
        Ok(chain) => chain,
        Err(cause) => return report_cannot_start(&cause),
    };
    drop(audit_key);
    let service_session = match AuditSession::for_team_service(None, None) {
        Ok(session) => session,
        Err(error) => return report_cannot_start(&error.to_string()),
    };
    let clerk = Arc::new(Clerk {
        log: Mutex::default(),
        last_write_failed_at: Mutex::default(),
        service_session: Mutex::new(service_session),
        metrics: ServiceMetrics::new(),
        chain,
        usage_file,
        daily_log_bytes_per_caller: AtomicU64::new(0),
        log_ends_midline,
    });
    tokio::spawn(Arc::clone(&clerk).serve_health_checks(health_socket));
    match clerk.serve_monitor(monitor_channel).await {
        Ok(()) => EXIT_SUCCESS,
        Err(error) => report_cannot_start(&error.to_string()),
    }
}

impl Clerk {
    /// Carries out the monitor's messages until the monitor closes its channel. Then waits for the
    /// fronts to disconnect, and logs the service's `stop` record.
    async fn serve_monitor(self: Arc<Self>, monitor_channel: OwnedFd) -> io::Result<()> {
        let monitor = AsyncSocket::new(monitor_channel)?;
        let mut front_tasks = JoinSet::new();
        let mut buffer = vec![0; MAX_MONITOR_MESSAGE_BYTES];
        loop {
            let received = monitor.receive_from_monitor(&mut buffer).await;
            let Some((message, attached)) = received else { break };
            match message {
                MonitorToClerk::SwitchLog { daily_bytes_per_caller } => {
                    self.daily_log_bytes_per_caller.store(daily_bytes_per_caller, Relaxed);
                    self.switch_log(attached);
                }
                MonitorToClerk::AddFront { caller_name, role_name, logged_claims, caller_id } => {
                    let Some(socket) = attached.into_iter().next() else { continue };
                    let Ok(front) = AsyncSocket::new(socket) else { continue };
                    let mut session =
                        AuditSession::for_team_service(Some(&caller_name), Some(&role_name))?;
                    session.set_claims_of_calls(logged_claims);
                    front_tasks
                        .spawn(Arc::clone(&self).serve_front(front, session, caller_id, role_name));
                    discard_finished_tasks(&mut front_tasks);
                }
                MonitorToClerk::LogServiceEvent { event, caller_name, details } => {
                    self.log_service_event(&event, caller_name.as_deref(), &details);
                }
                MonitorToClerk::AddMetricsReader => {
                    let Some(socket) = attached.into_iter().next() else { continue };
                    tokio::spawn(Arc::clone(&self).serve_metrics_reader(socket));
                }
                MonitorToClerk::SetFigures(figures) => self.metrics.set_monitor_figures(figures),
            }
        }
        front_tasks.join_all().await;
        self.log_service_event("stop", None, "{}");
        Ok(())
    }

    /// Appends a record to the service's own session.
    fn log_service_event(&self, event: &str, caller_name: Option<&str>, details: &str) {
        let mut session = lock_mutex(&self.service_session);
        session.set_caller_and_role(caller_name, None);
        self.append_record_or_warn(&mut session, event, details);
    }

    /// Answers each message from the HTTP process with one byte, which is 1 if the log can be
    /// written. What the message holds is never looked at.
    async fn serve_health_checks(self: Arc<Self>, socket: OwnedFd) -> io::Result<()> {
        let socket = AsyncSocket::new(socket)?;
        loop {
            socket.read(&mut [0]).await?;
            socket.write_all(&[self.probe_log().into()]).await?;
        }
    }

    /// Answers each byte from the metrics process with the metrics, until that process ends.
    async fn serve_metrics_reader(self: Arc<Self>, socket: OwnedFd) -> io::Result<()> {
        let socket = AsyncSocket::new(socket)?;
        loop {
            socket.read_exact(&mut [0]).await?;
            socket.send_frame(&self.metrics.encode(self.probe_log())).await?;
        }
    }

    /// Finds out whether the audit log can be written. After a failed write, it tries to write a
    /// `log_resumed` record, since a service that is taken for unhealthy gets no call whose record
    /// would show that the disk has room again.
    fn probe_log(&self) -> bool {
        match self.lock_log().as_ref() {
            None => return true,
            Some(log) if log.is_cut_off() => return false,
            Some(_) => {}
        }
        let Some(failed_at) = *lock_mutex(&self.last_write_failed_at) else { return true };
        if failed_at.elapsed() < LOG_RETRY_INTERVAL {
            return false;
        }
        let mut session = lock_mutex(&self.service_session);
        session.set_caller_and_role(None, None);
        self.append_record(&mut session, "log_resumed", "{}").is_ok()
    }

    /// Replaces the audit log by the one that the monitor has sent: a descriptor for appending, and
    /// perhaps a second for reading. With no descriptor, the clerk stops logging.
    fn switch_log(&self, descriptors: Vec<OwnedFd>) {
        let mut files = descriptors.into_iter().map(File::from);
        let for_appending = files.next();
        let for_reading = files.next();
        let log_ends_midline = self.log_ends_midline;
        let check_last_line =
            Box::new(move || Ok(for_reading.as_ref().is_some_and(log_ends_midline)));
        *self.lock_log() = for_appending.map(|file| AuditLogFile::new(file, check_last_line));
    }

    /// Carries out one front's requests, until the front disconnects or sends something that it may
    /// not send. Then logs the `stop` record of the front's session.
    async fn serve_front(
        self: Arc<Self>,
        front: AsyncSocket,
        mut session: AuditSession,
        caller_id: u32,
        role_name: String,
    ) {
        loop {
            let received = front.read_frame(MAX_FRAME_BYTES).await;
            let Ok(request) = received else { break };
            let outcome = match request {
                ClerkRequest::CountCalls(calls) => {
                    for call in calls {
                        self.metrics.count_call(&role_name, call);
                    }
                    continue;
                }
                ClerkRequest::CountReplyBytes(bytes) => {
                    self.add_to_todays_count(UsageCounterIndex::for_replies(caller_id), bytes)
                }
                ClerkRequest::AppendRecord { event, details } => {
                    if !front_may_write_record(&session, &event, &details) {
                        break;
                    }
                    self.append_record_within_quota(&mut session, caller_id, &event, &details)
                }
            };
            let reply: ClerkReply = outcome.map_err(|error| describe_io_error(&error));
            let sent = front.send_frame(&reply).await;
            if sent.is_err() {
                break;
            }
        }
        if session.has_written_a_record() {
            self.append_record_or_warn(&mut session, "stop", "{}");
        }
    }

    /// Adds `bytes` to one counter of the usage file, and returns that counter's total for this UTC
    /// day.
    fn add_to_todays_count(&self, counter: UsageCounterIndex, bytes: u64) -> io::Result<u64> {
        let today = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / SECONDS_PER_DAY;
        add_to_daily_count(today, &self.usage_file, counter, bytes)
    }

    /// Appends a caller's record to the audit log, unless the caller has passed their daily quota
    /// of log bytes. The quota keeps one caller from filling the disk, which would stop every
    /// caller. The record that passes the quota is still written. Returns the caller's total for
    /// today.
    fn append_record_within_quota(
        &self,
        session: &mut AuditSession,
        caller_id: u32,
        event: &str,
        details: &str,
    ) -> io::Result<u64> {
        let counter = UsageCounterIndex::for_audit_records(caller_id);
        let bytes_so_far = self.add_to_todays_count(counter, 0)?;
        if bytes_so_far > self.daily_log_bytes_per_caller.load(Relaxed) {
            return Err(io::Error::other(
                "this caller's records of today have passed the team's limits.log_mib",
            ));
        }
        let record_bytes = self.append_record(session, event, details)?;
        self.add_to_todays_count(counter, record_bytes as u64)
    }

    /// Appends a record to the audit log, and returns the record's length in bytes. The length is 0
    /// if the team has no audit log.
    fn append_record(
        &self,
        session: &mut AuditSession,
        event: &str,
        details: &str,
    ) -> io::Result<usize> {
        let appended = match self.lock_log().as_mut() {
            Some(log) => log.append_record(&self.chain, session, event, details),
            None => Ok(0),
        };
        *lock_mutex(&self.last_write_failed_at) = appended.is_err().then(Instant::now);
        appended
    }

    /// Appends a record to the audit log, and prints a warning on stderr if that fails.
    fn append_record_or_warn(&self, session: &mut AuditSession, event: &str, details: &str) {
        let appended = self.append_record(session, event, details);
        if let Err(error) = appended {
            print_message_without_blocking(&format!(
                "cannot write the audit log's {event} record: {}",
                describe_io_error(&error)
            ));
        }
    }

    fn lock_log(&self) -> MutexGuard<'_, Option<AuditLogFile>> {
        lock_mutex(&self.log)
    }
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics while it is held")
}

/// Adds `bytes` to one counter of the usage file, and returns the counter's new total. A counter
/// that was last written on another day than `today` starts again from zero.
fn add_to_daily_count(
    today: u64,
    usage_file: &File,
    counter: UsageCounterIndex,
    bytes: u64,
) -> io::Result<u64> {
    let mut stored = [[0; size_of::<u64>()]; 2];
    let offset = u64::from(counter.0) * size_of_val(&stored) as u64;
    // A counter beyond the end of the file has never been written, and the read leaves it at zero.
    usage_file.read_at(stored.as_flattened_mut(), offset)?;
    let [stored_day, stored_bytes] = stored.map(u64::from_le_bytes);
    let total = if stored_day == today { stored_bytes.saturating_add(bytes) } else { bytes };
    let updated = [today, total].map(u64::to_le_bytes);
    usage_file.write_all_at(updated.as_flattened(), offset)?;
    Ok(total)
}

/// Returns whether a front may have this audit record written: a `start` event first and then only
/// `call` events, whose details are one JSON object, on one line, with only a front's own keys. Any
/// other text could add a line to the log, or a second `caller` key to the record.
fn front_may_write_record(session: &AuditSession, event: &str, details: &str) -> bool {
    let expected_event = if session.has_written_a_record() { "call" } else { "start" };
    if event != expected_event || !is_one_line(details) || details.trim_ascii() != details {
        return false;
    }
    let Ok(members) = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(details) else {
        return false;
    };
    members
        .keys()
        .all(|key| RECORD_KEYS_ALLOWED_FROM_FRONT.split(' ').any(|allowed| allowed == key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_front_cannot_write_a_name_a_second_line_or_another_event() {
        let session = AuditSession::for_team_service(Some("token:a"), Some("r")).unwrap();
        assert!(front_may_write_record(&session, "start", r#"{"variables":{"caller":1}}"#));
        for (event, details) in [
            ("start", r#"{"caller":"token:b"}"#),
            ("start", r#"{"\u0063aller":"token:b"}"#),
            ("start", r#"{"Role":"admin"}"#),
            ("start", "{\"tool\":\n1}"),
            ("start", r#"{"tool":1},"caller":{}"#),
            ("start", " {}"),
            ("start", "[]"),
            ("call", "{}"),
            ("refusal", "{}"),
        ] {
            assert!(!front_may_write_record(&session, event, details), "{event} {details}");
        }
    }

    #[test]
    fn each_caller_has_a_total_for_each_day() {
        let usage_file = tempfile::tempfile().unwrap();
        let spent = [(7, 3, 10), (7, 0, 1), (7, 3, 5), (7, 3, u64::MAX), (8, 3, 2)].map(
            |(day, index, bytes)| {
                add_to_daily_count(day, &usage_file, UsageCounterIndex(index), bytes).unwrap()
            },
        );
        assert_eq!(spent, [10, 1, 15, u64::MAX, 2]);
    }
}
