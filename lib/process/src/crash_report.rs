//! Crash reports: the last message of a process that a forbidden system call or a failed allocation
//! is about to end. Sending one needs no heap, and is safe in a signal handler.

use std::{fs::File, io::Write, sync::OnceLock};

use shop_sql_ipc::{
    frame,
    supervision::{DatabaseRequest, SealingFault, WorkerRequest},
};
use shop_sql_messages::call::CallReply;

/// The size of the buffer on the stack in which a crash report is encoded.
const CRASH_REPORT_BUFFER_BYTES: usize = 32;

/// The process that is told why this one crashes, with the channel that leads to it.
#[derive(Clone, Copy)]
pub enum CrashReportDestination {
    /// The front process, to which a worker reports its crash on the pipe for replies.
    Front(&'static File),
    /// The supervisor process, to which a sealer reports its crash on their socket.
    Supervisor(&'static File),
}

/// Where this process sends its crash report. It is set only in a worker or a sealer.
static CRASH_RECIPIENT: OnceLock<CrashReportDestination> = OnceLock::new();

/// Sets where this process will send its crash report. Only the first call has an effect.
pub fn set_crash_recipient(recipient: CrashReportDestination) {
    CRASH_RECIPIENT.get_or_init(|| recipient);
}

/// Whether this process has somewhere to send a crash report, as a worker and a sealer do.
pub(crate) fn has_crash_recipient() -> bool {
    CRASH_RECIPIENT.get().is_some()
}

/// Reports to the front or the supervisor that this process is ending because an allocation failed.
pub(crate) fn report_out_of_memory() {
    send_crash_report(&CallReply::OutOfMemory, SealingFault::OutOfMemory);
}

/// Reports to the front or the supervisor that this process is ending because seccomp blocked the
/// system call with this number.
pub fn report_blocked_syscall(number: i32) {
    send_crash_report(&CallReply::BlockedSyscall(number), SealingFault::BlockedSyscall(number));
}

/// Sends a crash report in the form that its recipient expects: `for_front` from a worker, or
/// `for_supervisor` from a sealer. Any other process sends nothing.
fn send_crash_report(for_front: &CallReply, for_supervisor: SealingFault) {
    let mut buffer = [0; CRASH_REPORT_BUFFER_BYTES];
    let (mut channel, frame) = match CRASH_RECIPIENT.get() {
        Some(&CrashReportDestination::Front(pipe)) => {
            (pipe, frame::encode_frame_without_allocating(for_front, &mut buffer))
        }
        Some(&CrashReportDestination::Supervisor(socket)) => {
            let request = WorkerRequest::Finished(Err(for_supervisor));
            (
                socket,
                frame::encode_frame_without_allocating(
                    &DatabaseRequest { request, database: 0 },
                    &mut buffer,
                ),
            )
        }
        None => return,
    };
    // If this write fails, the recipient sees the channel close, and reports a death without its
    // cause.
    let _ = channel.write_all(frame);
}
