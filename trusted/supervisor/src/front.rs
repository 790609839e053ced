//! Answers a front's requests, by starting and killing the workers that belong to that front.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, poll},
    unistd::{Pid, pipe2},
};
use shop_sql_ipc::{
    frame,
    supervision::{FrontReply, FrontRequest},
};
use shop_sql_sandbox::{descriptors, process, profile::SandboxProfile};

use crate::{
    audit_file,
    child::{self, ChildProcess},
    children::WorkerDescriptors,
    exports::ExportFolder,
};

/// What the supervisor starts every worker process with.
pub struct WorkerSpawnConfig<'a> {
    /// The function that a new worker process runs. It returns the worker's exit status.
    pub worker_main: &'a dyn Fn(&SandboxProfile, WorkerDescriptors) -> i32,
    /// The sandbox profile to which each worker must confine itself.
    pub profile: SandboxProfile,
    /// The key of the SQL function `pseudonym()`, if there is one and workers may have it.
    pub pseudonym_key: Option<BorrowedFd<'a>>,
    /// How many workers one front may have at a time.
    pub slots_per_front: usize,
}

/// The supervisor's record of one front: the channel to it, and the workers that it has asked for.
/// Dropping the record kills those workers.
pub struct ServedFront {
    /// The supervisor's end of the socket on which the front sends its requests.
    pub channel: OwnedFd,
    /// The front's workers, by slot. A worker is removed as soon as it is reaped, so a process id
    /// that the kernel has reused is never signalled.
    pub workers: Vec<Option<ChildProcess>>,
}

/// The front's ends of the two pipes between it and a new worker.
struct FrontPipeEnds {
    /// The pipe to which the front writes its requests to the worker.
    to_worker: OwnedFd,
    /// The pipe from which the front reads the worker's replies.
    from_worker: OwnedFd,
}

impl ServedFront {
    /// Makes the record of a front that has `slot_count` slots for workers, all of them empty.
    pub fn new(channel: OwnedFd, slot_count: usize) -> Self {
        Self { channel, workers: (0..slot_count).map(|_| None).collect() }
    }

    /// Reads one request from the front, and carries it out. An error means that the front has hung
    /// up or has broken the protocol.
    pub fn answer_request(
        &mut self,
        spawn_config: &WorkerSpawnConfig,
        audit_log: Option<&File>,
        exports: Option<&mut ExportFolder>,
    ) -> io::Result<()> {
        let request = child::receive_request(&self.channel)?;
        match request {
            FrontRequest::StartWorker { slot } => {
                let slot = self.checked_slot_index(slot)?;
                self.replace_worker(slot, spawn_config)
            }
            FrontRequest::StopWorker { slot } => {
                let slot = self.checked_slot_index(slot)?;
                self.kill_worker(slot);
                Ok(())
            }
            FrontRequest::LogEndsMidline => {
                let ends_midline = audit_log.is_some_and(audit_file::audit_log_ends_midline);
                child::send_message(&self.channel, &FrontReply::LogEndsMidline(ends_midline), &[])
            }
            FrontRequest::CreateExport => {
                exports.ok_or_else(child::forbidden_request_error)?.create_for_front(&self.channel)
            }
            FrontRequest::KeepExport(name) => exports
                .ok_or_else(child::forbidden_request_error)?
                .keep_for_front(name, &self.channel),
            FrontRequest::DiscardExport(name) => exports
                .ok_or_else(child::forbidden_request_error)?
                .discard_for_front(name, &self.channel),
        }
    }

    /// Converts the slot in a front's request to an index of its workers. Fails if the front has no
    /// such slot.
    fn checked_slot_index(&self, slot: u8) -> io::Result<usize> {
        let index = usize::from(slot);
        if index >= self.workers.len() {
            return Err(frame::protocol_error("no such slot"));
        }
        Ok(index)
    }

    /// Kills any worker in the slot, starts a new one, and tells the front whether that worked.
    /// Fails only if the front does not take the reply.
    pub fn replace_worker(
        &mut self,
        slot: usize,
        spawn_config: &WorkerSpawnConfig,
    ) -> io::Result<()> {
        self.kill_worker(slot);
        let outcome = self.start_worker(slot, spawn_config);
        match outcome {
            Ok(pipes) => {
                let attached = [&pipes.to_worker, &pipes.from_worker];
                child::send_message(&self.channel, &FrontReply::Started, &attached)
            }
            Err(cause) => {
                let errno = cause.raw_os_error().unwrap_or(libc::EIO);
                child::send_message(&self.channel, &FrontReply::NotStarted { errno }, &[])
            }
        }
    }

    /// Forks a worker into an empty slot, and returns the front's ends of the pipes to that worker.
    fn start_worker(
        &mut self,
        slot: usize,
        spawn_config: &WorkerSpawnConfig,
    ) -> io::Result<FrontPipeEnds> {
        let (requests, to_worker) = pipe2(OFlag::empty())?;
        let (from_worker, replies) = pipe2(OFlag::empty())?;
        for front_end in [&to_worker, &from_worker] {
            fcntl(front_end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let (channel, supervisor) = descriptors::message_socket_pair()?;
        let worker_descriptors = WorkerDescriptors {
            request_pipe: requests,
            reply_pipe: replies,
            supervisor_socket: supervisor,
            pseudonym_key: spawn_config.pseudonym_key,
        };
        let pid = process::fork_child(c"shop-sql-worker", || {
            (spawn_config.worker_main)(&spawn_config.profile, worker_descriptors)
        })?;
        self.workers[slot] = Some(ChildProcess { pid, channel });
        Ok(FrontPipeEnds { to_worker, from_worker })
    }

    /// Kills the worker in this slot, if there is one, and empties the slot.
    pub fn kill_worker(&mut self, slot: usize) {
        let worker = self.workers[slot].take();
        if let Some(worker) = worker {
            worker.kill();
        }
    }

    /// Empties the slot of the worker with this process id, which has ended and been reaped.
    pub fn forget_reaped_worker(&mut self, pid: Pid) {
        for slot in &mut self.workers {
            if slot.as_ref().is_some_and(|worker| worker.pid == pid) {
                *slot = None;
            }
        }
    }

    /// Waits up to `timeout_ms` for the front to close its channel, and returns whether it has.
    pub fn wait_for_hang_up(&self, timeout_ms: u16) -> io::Result<bool> {
        // `poll` reports a hang-up even when it is asked for no event.
        let mut channel = [PollFd::new(self.channel.as_fd(), PollFlags::empty())];
        let ready_count = poll(&mut channel, timeout_ms)?;
        Ok(ready_count == 1)
    }
}

impl Drop for ServedFront {
    fn drop(&mut self) {
        for worker in self.workers.iter().flatten() {
            worker.kill();
        }
    }
}
