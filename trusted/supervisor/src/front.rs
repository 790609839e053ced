//! A front as the supervisor holds it: its channel, and the workers that it has asked for.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, poll},
    unistd::pipe2,
};
use shop_sql_ipc::{
    frame,
    supervision::{FrontReply, FrontRequest},
};
use shop_sql_sandbox::{descriptors, process, profile::Profile};

use crate::{
    audit_file,
    child::{self, Child},
    children::{Children, WorkerDescriptors},
};

/// What every worker is started with.
pub struct Outfit<'a> {
    pub children: &'a Children<'a>,
    pub profile: Profile,
    pub key: Option<BorrowedFd<'a>>,
    pub slots: usize,
}

pub struct Front {
    pub channel: OwnedFd,
    /// By slot. A worker leaves when it is collected, so a reused process id is never signalled.
    pub workers: Vec<Option<Child>>,
}

impl Front {
    pub fn new(channel: OwnedFd, outfit: &Outfit) -> Self {
        Self { channel, workers: (0..outfit.slots).map(|_| None).collect() }
    }

    /// Fails if the front has hung up, or must be ended.
    pub fn answer(&mut self, outfit: &Outfit, audit_log: Option<&File>) -> io::Result<()> {
        let slots = self.workers.len() as u8;
        match child::receive(&self.channel)? {
            FrontRequest::StartWorker { slot } if slot < slots => {
                self.replace_worker(slot.into(), outfit)?
            }
            FrontRequest::StopWorker { slot } if slot < slots => self.stop_worker(slot.into()),
            FrontRequest::LogEndsMidline => {
                let does = audit_log.is_some_and(audit_file::ends_midline);
                child::send(&self.channel, &FrontReply::LogEndsMidline(does), &[])?;
            }
            _ => return Err(frame::malformed("no such slot")),
        }
        Ok(())
    }

    /// Fails only if the front does not take the reply.
    pub fn replace_worker(&mut self, slot: usize, outfit: &Outfit) -> io::Result<()> {
        self.stop_worker(slot);
        match self.start_worker(slot, outfit) {
            Ok([requests, replies]) => {
                child::send(&self.channel, &FrontReply::Started, &[&requests, &replies])
            }
            Err(cause) => {
                let errno = cause.raw_os_error().unwrap_or(libc::EIO);
                child::send(&self.channel, &FrontReply::NotStarted { errno }, &[])
            }
        }
    }

    /// Returns the front's ends of the pipes: for requests, then for replies.
    fn start_worker(&mut self, slot: usize, outfit: &Outfit) -> io::Result<[OwnedFd; 2]> {
        let (requests, to_worker) = pipe2(OFlag::empty())?;
        let (from_worker, replies) = pipe2(OFlag::empty())?;
        for end in [&to_worker, &from_worker] {
            fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let (channel, supervisor) = descriptors::channel()?;
        let handed = WorkerDescriptors { requests, replies, supervisor, key: outfit.key };
        let id = process::spawn(c"shop-sql-worker", || {
            (outfit.children.worker)(&outfit.profile, handed)
        })?;
        self.workers[slot] = Some(Child { id, channel });
        Ok([to_worker, from_worker])
    }

    pub fn stop_worker(&mut self, slot: usize) {
        if let Some(worker) = self.workers[slot].take() {
            worker.kill();
        }
    }

    pub fn hangs_up_within(&self, milliseconds: u16) -> io::Result<bool> {
        Ok(poll(&mut [PollFd::new(self.channel.as_fd(), PollFlags::empty())], milliseconds)? == 1)
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.workers.iter().flatten().for_each(Child::kill);
    }
}
