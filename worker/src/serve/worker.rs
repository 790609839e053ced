//! The main loop of a worker process, which confines itself and then answers one request at a time.

use std::{
    fs::File,
    io::{self, BufReader},
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    panic::{self, AssertUnwindSafe},
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use shop_sql_ipc::frame;
use shop_sql_messages::{
    call::{CallReply, CallRequest},
    failure::FailureCode,
};
use shop_sql_process::{crash_report, crash_report::CrashReportDestination, key, memory};
use shop_sql_sandbox::{
    descriptors,
    profile::{Confined, SandboxProfile},
};
use shop_sql_sqlite::{connection, storage::timers};

use super::dispatch::RequestDispatcher;
use crate::{reply::pipe, settings::WorkerSettings};

/// After a call that took longer than this, the worker returns its free memory to the kernel. A
/// quicker call cannot have used much memory.
const RELEASE_MEMORY_AFTER: Duration = Duration::from_millis(50);

/// How often, in milliseconds, an idle worker checks whether the files that it has open are stale.
const IDLE_CHECK_INTERVAL_MS: u16 = 500;

/// The file descriptors through which a worker process talks to the front and to the supervisor.
pub struct WorkerChannels {
    /// The pipe from which the worker reads the front's requests.
    pub request_pipe: OwnedFd,
    /// The pipe to which the worker writes its replies for the front.
    pub reply_pipe: OwnedFd,
    /// The socket on which the worker asks the supervisor for a database's read-only descriptors.
    pub supervisor_socket: OwnedFd,
}

/// Confines this process, then answers requests until the front hangs up. Returns the exit status.
///
/// `pseudonym_key` is the file with the secret key of the SQL function `pseudonym()`. A worker gets
/// that file only if it applies the policy's rules itself.
pub fn run_worker(
    settings: &WorkerSettings,
    profile: &SandboxProfile,
    channels: WorkerChannels,
    pseudonym_key: Option<BorrowedFd>,
) -> i32 {
    let WorkerChannels {
        request_pipe: requests,
        reply_pipe: replies,
        supervisor_socket: supervisor,
    } = channels;
    let mut descriptors_to_keep =
        vec![requests.as_raw_fd(), replies.as_raw_fd(), supervisor.as_raw_fd()];
    if let Some(key_file) = pseudonym_key {
        descriptors_to_keep.push(key_file.as_raw_fd());
    }
    crash_report::set_crash_recipient(CrashReportDestination::Front(pipe::install_reply_pipe(
        replies,
    )));
    // A worker has no stderr, so a panic prints nothing. Its message travels in the reply.
    panic::set_hook(Box::new(|_| {}));
    let confinement = descriptors::close_all_except(&descriptors_to_keep)
        .and_then(|()| timers::install_signal_handlers())
        .and_then(|()| profile.confine(crash_report::report_blocked_syscall));
    let outcome = match confinement {
        Ok(confined) => {
            serve_requests(confined, settings, requests.into(), supervisor, pseudonym_key)
        }
        Err(cause) => send_fatal_failure(settings, format!("The worker did not start: {cause}")),
    };
    if outcome.is_ok() { 0 } else { 1 }
}

/// Answers the front's requests until a pipe closes or a call panics. The `Confined` argument
/// proves that the process is already in its sandbox.
fn serve_requests(
    _: Confined,
    settings: &WorkerSettings,
    requests: File,
    supervisor: OwnedFd,
    pseudonym_key: Option<BorrowedFd>,
) -> io::Result<()> {
    let policy = &settings.policy;
    let hides_live = policy.restricts_data() && !policy.uses_sealed_copy();
    connection::initialize_sqlite(policy.limits.memory_bytes(), hides_live);
    let mut requests = BufReader::new(requests);
    let mut dispatcher = RequestDispatcher::new(
        settings,
        supervisor,
        key::read_pseudonym_key(pseudonym_key)?.as_deref(),
    );
    loop {
        while dispatcher.databases.has_open_files() {
            let has_request = wait_briefly_for_request(&requests)?;
            if has_request {
                break;
            }
            dispatcher.databases.close_stale_files();
        }
        let request: CallRequest = frame::read_frame(&mut requests, frame::MAX_FRAME_BYTES)?;
        let started = Instant::now();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| dispatcher.reply_to(&request)));
        match outcome {
            Ok(reply) => pipe::send_to_front(&reply)?,
            Err(panic) => {
                let cause = panic.downcast_ref::<String>().map_or("no message", String::as_str);
                return send_fatal_failure(settings, format!("The worker panicked: {cause}"));
            }
        }
        if started.elapsed() > RELEASE_MEMORY_AFTER {
            memory::release_unused_memory();
        }
    }
}

/// Waits up to `IDLE_CHECK_INTERVAL_MS` for the front's next request, and returns whether the pipe
/// has something to read.
fn wait_briefly_for_request(requests: &BufReader<File>) -> io::Result<bool> {
    if !requests.buffer().is_empty() {
        return Ok(true);
    }
    let mut polled = [PollFd::new(requests.get_ref().as_fd(), PollFlags::POLLIN)];
    let ready_count = poll(&mut polled, IDLE_CHECK_INTERVAL_MS)?;
    Ok(ready_count > 0)
}

/// Tells the front why this worker cannot go on, just before the worker exits.
fn send_fatal_failure(settings: &WorkerSettings, message: String) -> io::Result<()> {
    let failure = FailureCode::WorkerFailed.with_message(message);
    pipe::send_to_front(&CallReply::Failed(
        failure.escaped_and_truncated(settings.policy.limits.max_reply_bytes),
    ))
}
