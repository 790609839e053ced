//! The front's two pipes to one worker. The worker may have been taken over, so nothing that it
//! sends is trusted.

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use shop_sql_ipc::{
    frame::{self, MAX_FRAME_BYTES},
    problem::PolicyProblem,
};
use shop_sql_messages::{
    call::{CallAnswer, CallReply, CallRequest},
    failure::{CallFailure, FailureCode},
    review::ReviewProgress,
    streaming::OutputChunk,
};
use shop_sql_sandbox::syscall_list::SyscallName;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    time::{Instant, timeout_at},
};

use super::{tables_read::TablesReadByCall, worker_progress::WorkerProgress};

/// How many bytes a worker's frame may hold beyond the limit on an answer. The extra bytes are for
/// the frame's other fields, or for a list of the policy's problems.
const MAX_FRAME_OVERHEAD_BYTES: usize = 64 << 10;

/// The front's ends of the pipes to one worker process.
pub struct WorkerLink {
    request_pipe: pipe::Sender,
    reply_pipe: BufReader<pipe::Receiver>,
    progress: Arc<WorkerProgress>,
}

/// A function that takes each chunk of output that a worker streams. An error ends the call.
pub type OutputSink<'a> = &'a (dyn Fn(&OutputChunk) -> Result<(), CallFailure> + Sync);

/// The limits of one call to a worker, and the places for what the worker sends before its answer.
pub struct CallSettings<'a> {
    /// How long the call may take, including the wait for a free worker.
    pub time_limit: Duration,
    /// The longest JSON answer that is accepted from the worker.
    pub max_answer_bytes: usize,
    /// The function that takes the worker's streamed output. If it is `None`, a worker that streams
    /// is breaking the protocol.
    pub output_sink: Option<OutputSink<'a>>,
    /// Collects the names of the tables that the worker reports reading. `None` for a call that has
    /// no audit record.
    pub tables_read: Option<&'a TablesReadByCall>,
}

impl CallSettings<'_> {
    /// Returns the settings of a call that has no audit record, streams nothing, and may have an
    /// answer of any size that a frame can hold.
    pub fn unlogged(time_limit: Duration) -> Self {
        Self { time_limit, max_answer_bytes: MAX_FRAME_BYTES, output_sink: None, tables_read: None }
    }
}

/// The reason why a call got no answer.
#[derive(Debug)]
pub enum CallError {
    /// The call failed with an error that may be shown to the agent.
    Failed(CallFailure),
    /// The policy does not fit the database's schema. The problems name hidden things, so they must
    /// not reach the agent.
    PolicyMismatch(Vec<PolicyProblem>),
}

impl From<CallFailure> for CallError {
    fn from(failure: CallFailure) -> Self {
        Self::Failed(failure)
    }
}

/// The reason why a worker must be stopped, and not used for another call.
#[derive(Debug)]
pub enum WorkerFault {
    /// The worker was already dead when the front tried to send it the request.
    DeadBeforeRequest,
    /// The worker died while it was serving the request.
    Died,
    /// The worker did not answer within the call's time limit.
    TimedOut,
    /// The worker ran out of memory, and is exiting.
    OutOfMemory,
    /// The worker broke the protocol or the sandbox's rules, as the message says. The call is not
    /// tried again, since another worker would do the same.
    Misbehaved(String),
    /// The worker died or took too long during optional work, after it had sent this provisional
    /// answer. The answer is still good.
    AfterProvisionalAnswer(CallAnswer),
    /// The worker is still streaming, but the destination of its output has refused a chunk with
    /// this failure.
    OutputRejected(CallFailure),
}

/// A message from a worker that is still fit for use. The messages that make a worker unfit become
/// a `WorkerFault` instead.
enum HealthyWorkerMessage {
    /// An answer to return if the worker sends no final one within `max_wait_ms`.
    ProvisionalAnswer {
        answer: CallAnswer,
        max_wait_ms: u64,
    },
    OutputChunk(OutputChunk),
    TablesRead(Vec<String>),
    SealedCopyProgress {
        copied_mib: u64,
    },
    ReviewProgress(ReviewProgress),
    FinalAnswer(CallAnswer),
    CallFailed(CallError),
}

impl WorkerLink {
    /// Wraps the front's ends of the pipes to a worker. Both descriptors must be non-blocking.
    pub fn new(
        request_pipe: OwnedFd,
        reply_pipe: OwnedFd,
        progress: Arc<WorkerProgress>,
    ) -> io::Result<Self> {
        let reply_pipe = pipe::Receiver::from_owned_fd_unchecked(reply_pipe)?;
        Ok(Self {
            request_pipe: pipe::Sender::from_owned_fd_unchecked(request_pipe)?,
            reply_pipe: BufReader::new(reply_pipe),
            progress,
        })
    }

    /// Sends `request` to the worker, and reads the worker's messages until one ends the call.
    ///
    /// The outer `Result` says whether the worker may be used again. The inner one says how the
    /// call ended on a worker that may be.
    pub async fn send_request_and_await_reply(
        &mut self,
        request: &CallRequest,
        mut deadline: Instant,
        settings: &CallSettings<'_>,
    ) -> Result<Result<CallAnswer, CallError>, WorkerFault> {
        let max_answer_bytes = settings.max_answer_bytes;
        self.send_request(request, deadline, max_answer_bytes).await?;

        let mut provisional_answer = None;
        // The front waits until the call's deadline, or less long once it has a provisional answer.
        let mut wait_until = deadline;
        loop {
            let received = self.receive_in_time(wait_until, deadline, max_answer_bytes).await;
            let message = match received {
                Ok(message) => message,
                Err(fault @ WorkerFault::Misbehaved(_)) => return Err(fault),
                Err(fault) => match provisional_answer {
                    Some(answer) => return Err(WorkerFault::AfterProvisionalAnswer(answer)),
                    None => return Err(fault),
                },
            };
            match message {
                HealthyWorkerMessage::ProvisionalAnswer { answer, max_wait_ms } => {
                    let max_wait = Duration::from_millis(max_wait_ms.min(request.time_left_ms));
                    wait_until = deadline.min(Instant::now() + max_wait);
                    provisional_answer = Some(answer);
                }
                HealthyWorkerMessage::OutputChunk(chunk) => {
                    let Some(output_sink) = settings.output_sink else {
                        return Err(protocol_violation("it streams"));
                    };
                    output_sink(&chunk).map_err(WorkerFault::OutputRejected)?;
                    // A call that streams gets its time limit anew for each chunk.
                    deadline = Instant::now() + Duration::from_millis(request.time_left_ms);
                    wait_until = deadline;
                    // A provisional answer does not account for the output that came after it.
                    provisional_answer = None;
                }
                HealthyWorkerMessage::TablesRead(names) => {
                    if let Some(tables_read) = settings.tables_read {
                        tables_read.add_reported_names(&names);
                    }
                }
                HealthyWorkerMessage::SealedCopyProgress { copied_mib } => {
                    self.progress.record_copy(copied_mib);
                }
                HealthyWorkerMessage::ReviewProgress(review) => self.progress.record_review(review),
                HealthyWorkerMessage::FinalAnswer(answer) => return Ok(Ok(answer)),
                HealthyWorkerMessage::CallFailed(error) => match provisional_answer {
                    // After a provisional answer only optional work can have failed, so that answer
                    // is still good.
                    Some(answer) => return Ok(Ok(answer)),
                    None => return Ok(Err(error)),
                },
            }
        }
    }

    /// Writes `request` to the worker's pipe before `deadline`.
    async fn send_request(
        &mut self,
        request: &CallRequest,
        deadline: Instant,
        max_answer_bytes: usize,
    ) -> Result<(), WorkerFault> {
        let written =
            timeout_at(deadline, self.request_pipe.write_all(&frame::encode_frame(request)))
                .await
                .map_err(|_| WorkerFault::TimedOut)?;
        if written.is_ok() {
            return Ok(());
        }
        // The worker has exited. If it could not confine itself, it has left the reason in its
        // reply pipe.
        match timeout_at(deadline, self.receive_message(max_answer_bytes)).await {
            Ok(Err(fault @ WorkerFault::Misbehaved(_))) => Err(fault),
            _ => Err(WorkerFault::DeadBeforeRequest),
        }
    }

    /// Reads the worker's next message, waiting for it no later than `wait_until`. After the call's
    /// `deadline`, not even a message that has already arrived is read.
    async fn receive_in_time(
        &mut self,
        wait_until: Instant,
        deadline: Instant,
        max_answer_bytes: usize,
    ) -> Result<HealthyWorkerMessage, WorkerFault> {
        // A worker that floods the pipe never makes the read wait, so the timeout alone would not
        // fire.
        if Instant::now() >= deadline {
            return Err(WorkerFault::TimedOut);
        }
        match timeout_at(wait_until, self.receive_message(max_answer_bytes)).await {
            Ok(received) => received,
            Err(_elapsed) => Err(WorkerFault::TimedOut),
        }
    }

    /// Reads the worker's next message. A frame that is malformed, or that says the worker is unfit
    /// for use, is returned as a fault.
    async fn receive_message(
        &mut self,
        max_answer_bytes: usize,
    ) -> Result<HealthyWorkerMessage, WorkerFault> {
        let reply = match self.read_frame(max_answer_bytes).await {
            Ok(reply) => reply,
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                return Err(protocol_violation(&cause.to_string()));
            }
            Err(_) => return Err(WorkerFault::Died),
        };
        match reply {
            CallReply::Provisional { answer, max_wait_ms } => {
                Ok(HealthyWorkerMessage::ProvisionalAnswer { answer, max_wait_ms })
            }
            CallReply::OutputChunk(chunk) => Ok(HealthyWorkerMessage::OutputChunk(chunk)),
            CallReply::TablesRead(names) => Ok(HealthyWorkerMessage::TablesRead(names)),
            CallReply::CopyProgress { mib } => {
                Ok(HealthyWorkerMessage::SealedCopyProgress { copied_mib: mib })
            }
            CallReply::ReviewProgress(review) => Ok(HealthyWorkerMessage::ReviewProgress(review)),
            CallReply::Answer(answer) => Ok(HealthyWorkerMessage::FinalAnswer(answer)),
            CallReply::Failed(failure) if failure.code == FailureCode::WorkerFailed => {
                Err(WorkerFault::Misbehaved(failure.message))
            }
            CallReply::Failed(failure) => {
                Ok(HealthyWorkerMessage::CallFailed(CallError::Failed(failure)))
            }
            CallReply::PolicyMismatch(problems) => {
                Ok(HealthyWorkerMessage::CallFailed(CallError::PolicyMismatch(problems)))
            }
            CallReply::OutOfMemory => Err(WorkerFault::OutOfMemory),
            CallReply::BlockedSyscall(number) => Err(WorkerFault::Misbehaved(format!(
                "The worker was ended by the sandbox, which forbids {}.",
                SyscallName(number)
            ))),
        }
    }

    /// Reads and decodes one frame from the worker. The frame's length is checked before memory is
    /// allocated for it.
    async fn read_frame(&mut self, max_answer_bytes: usize) -> io::Result<CallReply> {
        let mut incoming = frame::IncomingFrame::new(max_answer_bytes + MAX_FRAME_OVERHEAD_BYTES);
        while !incoming.is_complete() {
            self.reply_pipe.read_exact(incoming.next_buffer()).await?;
            incoming.mark_buffer_filled()?;
        }
        CallReply::decode(incoming.body(), max_answer_bytes)
    }
}

/// Returns the fault of a worker that sent something which the protocol does not allow.
fn protocol_violation(cause: &str) -> WorkerFault {
    WorkerFault::Misbehaved(format!("The worker broke the wire protocol: {cause}."))
}

#[cfg(test)]
mod tests;
