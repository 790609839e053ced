//! The supervisor's loop: starts and ends workers for the front, and answers workers and sealers. It
//! never waits for a child, and a child that sends anything unexpected is ended.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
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
    unistd::{pipe2, write},
};
use shop_sql_policy::{Policy, roles::Role};
use shop_sql_sandbox::{
    descriptors, process,
    profile::{Confined, Profile},
};
use shop_sql_wire::{
    frame,
    supervision::{FIRST_SLOT, FrontReply, FrontRequest},
};

use crate::{
    audit_file,
    child::Child,
    children::{Children, WorkerDescriptors},
    provisions::Provisions,
};

/// After a signal, the front has this long to log its open calls.
const PARTING_MS: u16 = 300;

pub struct Supervisor<'a> {
    provisions: Provisions<'a>,
    children: &'a Children<'a>,
    worker_profile: Profile,
    signals: SignalFd,
    front: Child,
    audit_log: Option<File>,
    /// False once the front has hung up or been ended.
    hears_front: bool,
    /// By slot. A worker leaves when it is collected, so a reused process id is never signalled.
    workers: Vec<Option<Child>>,
}

#[derive(Clone, Copy)]
enum Sender {
    Kernel,
    Front,
    Worker(usize),
    Sealer(usize),
}

impl<'a> Supervisor<'a> {
    pub fn new(
        _: Confined,
        policy: &Policy,
        provisions: Provisions<'a>,
        children: &'a Children,
        signals: SignalFd,
        front: Child,
        audit_log: Option<File>,
    ) -> Self {
        let worker_profile = Role::Worker.profile(policy, None);
        let workers = (0..policy.limits.workers).map(|_| None).collect();
        Self { provisions, children, worker_profile, signals, front, audit_log, hears_front: true, workers }
    }

    /// Returns the program's exit status. The children die with this process.
    pub fn serve(mut self) -> io::Result<i32> {
        if self.replace_worker(FIRST_SLOT.into()).is_err() {
            self.dismiss_front()?;
        }
        loop {
            for sender in self.wait()? {
                match sender {
                    Sender::Worker(slot) => {
                        if self.answer_worker(slot).is_err() {
                            self.stop_worker(slot);
                        }
                    }
                    Sender::Sealer(number) => self.provisions.sealings[number].answer_sealer(),
                    Sender::Front => {
                        if self.answer_front().is_err() {
                            self.dismiss_front()?;
                        }
                    }
                    Sender::Kernel => {
                        if let Some(status) = self.handle_signal()? {
                            return Ok(status);
                        }
                    }
                }
            }
        }
    }

    /// Those with something to read. Each comes before those whose requests could replace it.
    fn wait(&self) -> io::Result<Vec<Sender>> {
        let mut sources = Vec::new();
        for (number, sealing) in self.provisions.sealings.iter().enumerate() {
            sources.extend(sealing.channel().map(|channel| (Sender::Sealer(number), channel)));
        }
        for (slot, worker) in self.workers.iter().enumerate() {
            if let Some(worker) = worker {
                sources.push((Sender::Worker(slot), worker.channel.as_fd()));
            }
        }
        if self.hears_front {
            sources.push((Sender::Front, self.front.channel.as_fd()));
        }
        sources.push((Sender::Kernel, self.signals.as_fd()));
        let mut polled: Vec<_> = sources.iter().map(|&(_, fd)| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match poll(&mut polled, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let ready = sources.iter().zip(&polled).filter(|(_, fd)| fd.any() != Some(false));
        Ok(ready.map(|(&(sender, _), _)| sender).collect())
    }

    fn answer_worker(&mut self, slot: usize) -> io::Result<()> {
        self.workers[slot].as_ref().map_or(Ok(()), |worker| self.provisions.answer(worker))
    }

    fn answer_front(&mut self) -> io::Result<()> {
        let slots = self.workers.len() as u8;
        match self.front.receive()? {
            FrontRequest::StartWorker { slot } if slot < slots => self.replace_worker(slot.into())?,
            FrontRequest::StopWorker { slot } if slot < slots => self.stop_worker(slot.into()),
            FrontRequest::LogEndsMidline => {
                let does = self.audit_log.as_ref().is_some_and(audit_file::ends_midline);
                self.front.send(&FrontReply::LogEndsMidline(does), &[])?;
            }
            _ => return Err(frame::malformed("no such slot")),
        }
        Ok(())
    }

    /// A front that has hung up is on its way out, and keeps its own exit status. Any other is killed.
    fn dismiss_front(&mut self) -> io::Result<()> {
        self.hears_front = false;
        if !self.front.hangs_up_within(0)? {
            kill(self.front.id, Signal::SIGKILL)?;
            let _ = write(
                io::stderr(),
                b"shop-sql-mcp: the front broke the supervisor's protocol, and was ended\n",
            );
        }
        Ok(())
    }

    /// Fails only if the front does not take the reply.
    fn replace_worker(&mut self, slot: usize) -> io::Result<()> {
        self.stop_worker(slot);
        match self.start_worker(slot) {
            Ok([requests, replies]) => self.front.send(&FrontReply::Started, &[&requests, &replies]),
            Err(cause) => self
                .front
                .send(&FrontReply::NotStarted { errno: cause.raw_os_error().unwrap_or(libc::EIO) }, &[]),
        }
    }

    /// Returns the front's ends of the pipes: for requests, then for replies.
    fn start_worker(&mut self, slot: usize) -> io::Result<[OwnedFd; 2]> {
        let (requests, to_worker) = pipe2(OFlag::empty())?;
        let (from_worker, replies) = pipe2(OFlag::empty())?;
        for end in [&to_worker, &from_worker] {
            fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let (channel, supervisor) = descriptors::channel()?;
        let handed =
            WorkerDescriptors { requests, replies, supervisor, key: self.provisions.key.map(OwnedFd::as_fd) };
        let id = process::spawn(c"shop-sql-worker", || (self.children.worker)(&self.worker_profile, handed))?;
        self.workers[slot] = Some(Child { id, channel });
        Ok([to_worker, from_worker])
    }

    fn stop_worker(&mut self, slot: usize) {
        if let Some(worker) = self.workers[slot].take() {
            worker.kill();
        }
    }

    /// The exit status, if it is time to end.
    fn handle_signal(&mut self) -> io::Result<Option<i32>> {
        let Some(info) = self.signals.read_signal()? else { return Ok(None) };
        let signal = info.ssi_signo as i32;
        if signal != libc::SIGCHLD {
            kill(self.front.id, Signal::SIGTERM)?;
            self.front.hangs_up_within(PARTING_MS)?;
            return Ok(Some(128 + signal));
        }
        loop {
            let (ended, status) = match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
                WaitStatus::Exited(ended, status) => (ended, status),
                WaitStatus::Signaled(ended, signal, _) => (ended, 128 + signal as i32),
                _ => return Ok(None),
            };
            if ended == self.front.id {
                return Ok(Some(status));
            }
            for slot in &mut self.workers {
                slot.take_if(|worker| worker.id == ended);
            }
            for sealing in &mut self.provisions.sealings {
                sealing.collected(ended);
            }
        }
    }
}
