//! The pipes to one worker. Nothing that comes out of them is trusted.

use std::{io, os::fd::OwnedFd, time::Duration};

use shop_sql_sandbox::syscall_list::Named;
use shop_sql_wire::{
    call::{Answer, Problem, Reply, Request},
    failure::{Code, Failure},
    frame,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    time::{Instant, timeout_at},
};

/// What a frame may hold beyond the reply budget: its own fields, or a policy's problems.
const FRAME_SLACK_BYTES: usize = 64 << 10;

const AWAKE_TIME: Duration = Duration::from_micros(200);

pub struct WorkerLink {
    requests: pipe::Sender,
    replies: BufReader<pipe::Receiver>,
}

/// A call that ended without an answer.
#[derive(Debug)]
pub enum Refused {
    Failed(Failure),
    Misfit(Vec<Problem>),
}

impl From<Failure> for Refused {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// Why a worker must not be used again.
#[derive(Debug)]
pub enum Broken {
    /// It was dead before it got the request.
    NotListening,
    Died,
    Overran,
    OutOfMemory,
    /// It broke the protocol or the sandbox's rules, and another try would do the same.
    Faulty(String),
    /// Only its optional work went wrong.
    AfterAnswering(Answer),
}

impl WorkerLink {
    /// Both ends must be non-blocking.
    pub fn new(requests: OwnedFd, replies: OwnedFd) -> io::Result<Self> {
        let replies =
            BufReader::with_capacity(FRAME_SLACK_BYTES, pipe::Receiver::from_owned_fd_unchecked(replies)?);
        Ok(Self { requests: pipe::Sender::from_owned_fd_unchecked(requests)?, replies })
    }

    pub async fn exchange(
        &mut self,
        request: &Request,
        deadline: Instant,
        budget: usize,
    ) -> Result<Result<Answer, Refused>, Broken> {
        let sent = timeout_at(deadline, self.requests.write_all(&frame::encode(request))).await;
        if sent.map_err(|_| Broken::Overran)?.is_err() {
            // One that could not confine itself has said why before ending.
            return Err(match timeout_at(deadline, self.receive(budget)).await {
                Ok(Err(faulty @ Broken::Faulty(_))) => faulty,
                _ => Broken::NotListening,
            });
        }
        let (mut provisional, mut until) = (None, deadline);
        loop {
            // A worker that floods the pipe never makes the read wait, so the timeout alone would not fire.
            let reply = match Instant::now() < deadline {
                true => timeout_at(until, staying_awake(self.receive(budget)))
                    .await
                    .unwrap_or(Err(Broken::Overran)),
                false => Err(Broken::Overran),
            };
            return match (reply, provisional) {
                (Ok(Reply::Provisional { answer, patience_ms }), _) => {
                    let patience = Duration::from_millis(patience_ms.min(request.time_left_ms));
                    (provisional, until) = (Some(answer), deadline.min(Instant::now() + patience));
                    continue;
                }
                (Ok(Reply::Answer(answer)), _) | (Ok(_), Some(answer)) => Ok(Ok(answer)),
                (Ok(Reply::Misfit(problems)), None) => Ok(Err(Refused::Misfit(problems))),
                (Ok(Reply::Failed(failure)), None) => Ok(Err(failure.into())),
                (Ok(Reply::OutOfMemory | Reply::BlockedSyscall(_)), None) => {
                    unreachable!("`receive` makes errors of these")
                }
                (Err(faulty @ Broken::Faulty(_)), _) => Err(faulty),
                (Err(broken), provisional) => Err(provisional.map_or(broken, Broken::AfterAnswering)),
            };
        }
    }

    /// The next reply of a worker that is still sound.
    async fn receive(&mut self, budget: usize) -> Result<Reply, Broken> {
        match self.read_frame(budget).await {
            Ok(Reply::OutOfMemory) => Err(Broken::OutOfMemory),
            Ok(Reply::BlockedSyscall(number)) => Err(Broken::Faulty(format!(
                "The worker was ended by the sandbox, which forbids {}.",
                Named(number)
            ))),
            Ok(Reply::Failed(failure)) if failure.code == Code::WorkerFailed => {
                Err(Broken::Faulty(failure.message))
            }
            Ok(reply) => Ok(reply),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Err(Broken::Faulty(format!("The worker broke the wire protocol: {cause}.")))
            }
            Err(_) => Err(Broken::Died),
        }
    }

    async fn read_frame(&mut self, budget: usize) -> io::Result<Reply> {
        let mut header = [0; frame::HEADER_BYTES];
        self.replies.read_exact(&mut header).await?;
        let mut body = vec![0; frame::body_length(header, budget + FRAME_SLACK_BYTES)?];
        self.replies.read_exact(&mut body).await?;
        Reply::decode(&body, budget)
    }
}

/// Keeps the event loop from sleeping at first. A quick query takes less time than it takes an idle
/// processor to wake, and a call would otherwise pay for that three more times.
async fn staying_awake<T>(work: impl Future<Output = T>) -> T {
    let awake = async {
        let started = Instant::now();
        while started.elapsed() < AWAKE_TIME {
            tokio::task::yield_now().await;
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        result = work => result,
        never = awake => never,
    }
}

#[cfg(test)]
mod tests;
