//! The pipes to one worker. Nothing that comes out of them is trusted.

use std::{
    io,
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
    time::Duration,
};

use shop_sql_ipc::{frame, problem::Problem};
use shop_sql_messages::{
    call::{Answer, Reply, Request},
    failure::{Code, Failure},
    streaming::Part,
};
use shop_sql_sandbox::syscall_list::Named;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    time::{Instant, timeout_at},
};

use super::reads::Reads;

/// What a frame may hold beyond the reply budget: its own fields, or a policy's problems.
const FRAME_SLACK_BYTES: usize = 64 << 10;

pub struct WorkerLink {
    requests: pipe::Sender,
    replies: BufReader<pipe::Receiver>,
    pub copying: Copying,
}

/// When a worker last said that it waits for a new sealed copy, and how many MiB that had.
pub type Copying = Arc<Mutex<Option<(Instant, u64)>>>;

/// Takes the output of a call that streams.
pub type Sink<'a> = &'a (dyn Fn(&Part) -> Result<(), Failure> + Sync);

/// Why a call got no answer.
#[derive(Debug)]
pub enum CallError {
    Failed(Failure),
    PolicyMisfit(Vec<Problem>),
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// Why a worker must not be used again.
#[derive(Debug)]
pub enum WorkerFault {
    /// It was dead before it got the request.
    NotListening,
    Died,
    Overran,
    OutOfMemory,
    /// It broke the protocol or the sandbox's rules, and another try would do the same.
    Misbehaved(String),
    /// Only its optional work went wrong.
    AfterAnswering(Answer),
    /// It is still streaming, and the sink takes no more.
    Unwanted(Failure),
}

/// A reply of a worker that is still sound.
enum Heard {
    Provisional { answer: Answer, patience_ms: u64 },
    Part(Part),
    Reads(Vec<String>),
    Copying(u64),
    Answer(Answer),
    Error(CallError),
}

impl WorkerLink {
    /// Both ends must be non-blocking.
    pub fn new(requests: OwnedFd, replies: OwnedFd) -> io::Result<Self> {
        let replies = BufReader::with_capacity(
            FRAME_SLACK_BYTES,
            pipe::Receiver::from_owned_fd_unchecked(replies)?,
        );
        Ok(Self {
            requests: pipe::Sender::from_owned_fd_unchecked(requests)?,
            replies,
            copying: Copying::default(),
        })
    }

    pub async fn exchange(
        &mut self,
        request: &Request,
        mut deadline: Instant,
        budget: usize,
        sink: Option<Sink<'_>>,
        reads: &Reads,
    ) -> Result<Result<Answer, CallError>, WorkerFault> {
        self.send(request, deadline, budget).await?;
        let mut provisional = None;
        let mut until = deadline;
        loop {
            match self.receive_by(until, deadline, budget).await {
                Ok(Heard::Provisional { answer, patience_ms }) => {
                    let patience = Duration::from_millis(patience_ms.min(request.time_left_ms));
                    until = deadline.min(Instant::now() + patience);
                    provisional = Some(answer);
                }
                Ok(Heard::Part(part)) => match sink {
                    Some(sink) => {
                        sink(&part).map_err(WorkerFault::Unwanted)?;
                        // The time is for each part. An answer given before one no longer stands.
                        deadline = Instant::now() + Duration::from_millis(request.time_left_ms);
                        (until, provisional) = (deadline, None);
                    }
                    None => {
                        return Err(WorkerFault::Misbehaved(
                            "The worker broke the wire protocol: it streams.".into(),
                        ));
                    }
                },
                Ok(Heard::Reads(tables)) => reads.add(&tables),
                Ok(Heard::Copying(mib)) => {
                    *self.copying.lock().expect("nothing panics while it is held") =
                        Some((Instant::now(), mib))
                }
                Ok(Heard::Answer(answer)) => return Ok(Ok(answer)),
                // After a provisional answer, only optional work can have failed.
                Ok(Heard::Error(error)) => return Ok(provisional.ok_or(error)),
                Err(fault @ WorkerFault::Misbehaved(_)) => return Err(fault),
                Err(fault) => return Err(provisional.map_or(fault, WorkerFault::AfterAnswering)),
            }
        }
    }

    async fn send(
        &mut self,
        request: &Request,
        deadline: Instant,
        budget: usize,
    ) -> Result<(), WorkerFault> {
        match timeout_at(deadline, self.requests.write_all(&frame::encode(request))).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(_)) => {}
            Err(_) => return Err(WorkerFault::Overran),
        }
        // One that could not confine itself has said why before ending.
        match timeout_at(deadline, self.receive(budget)).await {
            Ok(Err(fault @ WorkerFault::Misbehaved(_))) => Err(fault),
            _ => Err(WorkerFault::NotListening),
        }
    }

    async fn receive_by(
        &mut self,
        until: Instant,
        deadline: Instant,
        budget: usize,
    ) -> Result<Heard, WorkerFault> {
        // A worker that floods the pipe never makes the read wait, so the timeout alone would not fire.
        if Instant::now() >= deadline {
            return Err(WorkerFault::Overran);
        }
        timeout_at(until, self.receive(budget)).await.unwrap_or(Err(WorkerFault::Overran))
    }

    async fn receive(&mut self, budget: usize) -> Result<Heard, WorkerFault> {
        match self.read_frame(budget).await {
            Ok(Reply::Provisional { answer, patience_ms }) => {
                Ok(Heard::Provisional { answer, patience_ms })
            }
            Ok(Reply::Part(part)) => Ok(Heard::Part(part)),
            Ok(Reply::Reads(tables)) => Ok(Heard::Reads(tables)),
            Ok(Reply::Copying { mib }) => Ok(Heard::Copying(mib)),
            Ok(Reply::Answer(answer)) => Ok(Heard::Answer(answer)),
            Ok(Reply::Failed(failure)) if failure.code == Code::WorkerFailed => {
                Err(WorkerFault::Misbehaved(failure.message))
            }
            Ok(Reply::Failed(failure)) => Ok(Heard::Error(CallError::Failed(failure))),
            Ok(Reply::Misfit(problems)) => Ok(Heard::Error(CallError::PolicyMisfit(problems))),
            Ok(Reply::OutOfMemory) => Err(WorkerFault::OutOfMemory),
            Ok(Reply::BlockedSyscall(number)) => Err(WorkerFault::Misbehaved(format!(
                "The worker was ended by the sandbox, which forbids {}.",
                Named(number)
            ))),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Err(
                WorkerFault::Misbehaved(format!("The worker broke the wire protocol: {cause}.")),
            ),
            Err(_) => Err(WorkerFault::Died),
        }
    }

    async fn read_frame(&mut self, budget: usize) -> io::Result<Reply> {
        let mut incoming = frame::IncomingFrame::new(budget + FRAME_SLACK_BYTES);
        while !incoming.is_complete() {
            self.replies.read_exact(incoming.next_buffer()).await?;
            incoming.mark_buffer_filled()?;
        }
        Reply::decode(incoming.body(), budget)
    }
}

#[cfg(test)]
mod tests;
