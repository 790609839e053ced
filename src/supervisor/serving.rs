//! The supervisor's loop: starts and ends workers for the front, and opens files for workers. It
//! never waits for a child, and a child that sends anything unexpected is ended.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{Signal, kill},
        signalfd::SignalFd,
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, pipe2, read},
};
use serde::de::DeserializeOwned;
use shop_sql_sandbox::{
    descriptors, process,
    profile::{Confined, Profile},
};
use shop_sql_wire::{
    frame,
    supervision::{FIRST_SLOT, FrontRequest, MAX_REQUEST_BYTES, Started, WorkerReply, WorkerRequest},
};
use shop_sql_worker::{Channels, Settings};

use super::Database;
use crate::roles::Role;

/// For the front to log its open calls after a signal.
const PARTING_TIME: Duration = Duration::from_millis(300);

struct Supervisor<'a> {
    settings: &'a Settings,
    database: Option<&'a Database>,
    worker_profile: Profile,
    signals: SignalFd,
    front: Pid,
    /// None once the front has hung up.
    front_channel: Option<OwnedFd>,
    /// By slot. A worker leaves when it is collected, so a reused process id is never signalled.
    workers: Vec<Option<(Pid, OwnedFd)>>,
}

#[derive(Clone, Copy)]
enum Sender {
    Kernel,
    Front,
    Worker(usize),
}

/// Returns the program's exit status. The children die with this process.
pub fn serve(
    _: Confined,
    settings: &Settings,
    database: Option<&Database>,
    signals: SignalFd,
    (front, front_channel): (Pid, OwnedFd),
) -> io::Result<i32> {
    let worker_profile = Role::Worker.profile(&settings.policy, None);
    let workers = (0..settings.policy.limits.workers).map(|_| None).collect();
    let front_channel = Some(front_channel);
    let mut supervisor =
        Supervisor { settings, database, worker_profile, signals, front, front_channel, workers };
    supervisor.answer_front(|_| Ok(FrontRequest::StartWorker { slot: FIRST_SLOT }));
    loop {
        for sender in supervisor.wait()? {
            match sender {
                Sender::Worker(slot) => {
                    supervisor.answer_worker(slot).unwrap_or_else(|_| supervisor.stop_worker(slot))
                }
                Sender::Front => supervisor.answer_front(receive),
                Sender::Kernel => {
                    if let Some(status) = supervisor.handle_signal()? {
                        return Ok(status);
                    }
                }
            }
        }
    }
}

impl Supervisor<'_> {
    /// Those with something to read. Workers come first, since serving the others can refill a slot.
    fn wait(&self) -> io::Result<Vec<Sender>> {
        let workers = self.workers.iter().enumerate();
        let workers =
            workers.filter_map(|(slot, worker)| Some((Sender::Worker(slot), worker.as_ref()?.1.as_fd())));
        let front = self.front_channel.iter().map(|channel| (Sender::Front, channel.as_fd()));
        let all = workers.chain(front).chain([(Sender::Kernel, self.signals.as_fd())]);
        let (senders, mut polled): (Vec<_>, Vec<_>) =
            all.map(|(who, fd)| (who, PollFd::new(fd, PollFlags::POLLIN))).unzip();
        match poll(&mut polled, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        Ok(senders
            .into_iter()
            .zip(polled)
            .filter(|(_, fd)| fd.any() != Some(false))
            .map(|(who, _)| who)
            .collect())
    }

    fn answer_worker(&self, slot: usize) -> io::Result<()> {
        let (Some((_, channel)), Some(database)) = (&self.workers[slot], self.database) else {
            return Err(frame::malformed("the sample has no files"));
        };
        let (reply, file) = match receive(channel)? {
            WorkerRequest::Status => match database.status() {
                Ok(status) => (WorkerReply::Status(status), None),
                Err((part, refusal)) => (WorkerReply::Refused(part, refusal), None),
            },
            WorkerRequest::Open(part) => match database.open(part) {
                Ok(file) => (WorkerReply::Opened, Some(file)),
                Err(refusal) => (WorkerReply::Refused(part, refusal), None),
            },
        };
        descriptors::send(channel, &frame::encode(&reply), file.as_ref().map(OwnedFd::as_raw_fd).as_slice())
    }

    fn answer_front(&mut self, request: impl FnOnce(&OwnedFd) -> io::Result<FrontRequest>) {
        // A front that breaks the protocol gets no more workers.
        self.front_channel = self
            .front_channel
            .take()
            .filter(|channel| request(channel).and_then(|request| self.obey(request, channel)).is_ok());
    }

    fn obey(&mut self, request: FrontRequest, channel: &OwnedFd) -> io::Result<()> {
        let (FrontRequest::StartWorker { slot } | FrontRequest::StopWorker { slot }) = request;
        let slot = Some(usize::from(slot)).filter(|&slot| slot < self.workers.len());
        let slot = slot.ok_or_else(|| frame::malformed("no such slot"))?;
        self.stop_worker(slot);
        if let FrontRequest::StopWorker { .. } = request {
            return Ok(());
        }
        let pipes = self.start_worker(slot);
        let started: Started =
            pipes.as_ref().map(drop).map_err(|cause| cause.raw_os_error().unwrap_or(libc::EIO));
        let pipes: Vec<_> = pipes.iter().flatten().map(OwnedFd::as_raw_fd).collect();
        descriptors::send(channel, &frame::encode(&started), &pipes)
    }

    /// Returns the front's ends of the pipes: for requests, then for replies.
    fn start_worker(&mut self, slot: usize) -> io::Result<[OwnedFd; 2]> {
        let ((requests, to_worker), (from_worker, replies)) =
            (pipe2(OFlag::empty())?, pipe2(OFlag::empty())?);
        for end in [&to_worker, &from_worker] {
            fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let (channel, supervisor) = descriptors::channel()?;
        let channels = Channels { requests, replies, supervisor };
        let run = || shop_sql_worker::run(self.settings, &self.worker_profile, channels);
        self.workers[slot] = Some((process::spawn(c"shop-sql-worker", run)?, channel));
        Ok([to_worker, from_worker])
    }

    fn stop_worker(&mut self, slot: usize) {
        if let Some((worker, _)) = self.workers[slot].take() {
            // It has not been collected, so it exists, and nothing else can make this fail.
            let _ = kill(worker, Signal::SIGKILL);
        }
    }

    /// The exit status, if it is time to end.
    fn handle_signal(&mut self) -> io::Result<Option<i32>> {
        let Some(signal) = self.signals.read_signal()?.map(|info| info.ssi_signo as i32) else {
            return Ok(None);
        };
        if signal != libc::SIGCHLD {
            kill(self.front, Signal::SIGTERM)?;
            // The channel closes when the front ends.
            if let Some(channel) = &self.front_channel {
                poll(
                    &mut [PollFd::new(channel.as_fd(), PollFlags::empty())],
                    PARTING_TIME.as_millis() as u16,
                )?;
            }
            return Ok(Some(128 + signal));
        }
        loop {
            let (child, status) = match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
                WaitStatus::Exited(child, status) => (child, status),
                WaitStatus::Signaled(child, signal, _) => (child, 128 + signal as i32),
                _ => return Ok(None),
            };
            if child == self.front {
                return Ok(Some(status));
            }
            self.workers.iter_mut().for_each(|slot| drop(slot.take_if(|(worker, _)| *worker == child)));
        }
    }
}

/// Plain `read` discards any descriptor that a child attaches, and whatever exceeds the buffer.
fn receive<T: DeserializeOwned>(channel: &OwnedFd) -> io::Result<T> {
    let mut message = [0; MAX_REQUEST_BYTES];
    let length = read(channel, &mut message)?;
    frame::read(&message[..length], MAX_REQUEST_BYTES)
}
