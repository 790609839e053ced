//! One run of the sealer, from its fork to the sealed copy.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant, UNIX_EPOCH},
};

use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::memfd::{MFdFlags, memfd_create},
    unistd::Pid,
};
use shop_sql_sandbox::{descriptors, process, profile::Profile};
use shop_sql_wire::supervision::{
    Addressed, Contents, Generation, SealedCopy, SealingFault, WorkerReply, WorkerRequest,
};

use super::version::Version;
use crate::{
    child::Child,
    children::{SealerCode, SealerDescriptors},
    database::Database,
    handing,
};

pub struct Start {
    pub generation: Generation,
    pub at: Instant,
    /// Taken before the sealer read anything, so its copy is at least this new.
    pub version: Option<Version>,
    since_epoch: Duration,
}

pub struct Run {
    pub start: Start,
    pub fits: bool,
    pub is_awaited: bool,
    /// None if it could not be started.
    sealer: Option<Child>,
    is_heard: bool,
    is_collected: bool,
    copy: Option<OwnedFd>,
    report: Result<Contents, SealingFault>,
}

pub struct Ended {
    pub start: Start,
    pub at: Instant,
    /// When the database was last known to be as the copy shows it.
    pub confirmed: Instant,
    pub copy: Result<(SealedCopy, OwnedFd), SealingFault>,
}

pub fn empty_copy() -> nix::Result<OwnedFd> {
    memfd_create(c"shop-sql-copy", MFdFlags::MFD_ALLOW_SEALING)
}

/// From here on the kernel lets nobody change it, through any descriptor.
pub fn seal(copy: &OwnedFd) -> nix::Result<()> {
    let seals =
        SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL;
    fcntl(copy, FcntlArg::F_ADD_SEALS(seals)).map(drop)
}

impl Run {
    pub fn start(
        generation: Generation,
        version: Option<Version>,
        code: SealerCode,
        profile: &Profile,
        key: Option<&OwnedFd>,
        database: usize,
        is_first: bool,
    ) -> Self {
        let since_epoch = UNIX_EPOCH.elapsed().unwrap_or_default();
        let start = Start { generation, at: Instant::now(), version, since_epoch };
        let sealer = descriptors::channel().and_then(|(channel, supervisor)| {
            let handed = SealerDescriptors { supervisor, key: key.map(OwnedFd::as_fd), database, is_first };
            Ok(Child { id: process::spawn(c"shop-sql-sealer", || code(profile, handed))?, channel })
        });
        Self {
            start,
            fits: false,
            is_awaited: false,
            is_heard: sealer.is_ok(),
            is_collected: sealer.is_err(),
            sealer: sealer.ok(),
            copy: None,
            report: Err(SealingFault::Died),
        }
    }

    pub fn channel(&self) -> Option<BorrowedFd<'_>> {
        self.sealer.as_ref().filter(|_| self.is_heard).map(|sealer| sealer.channel.as_fd())
    }

    /// A sealer that has hung up, or sends anything unexpected, is ended.
    pub fn answer(&mut self, database: Option<&Database>) {
        if self.try_to_answer(database).is_err() {
            self.is_heard = false;
            self.abandon();
        }
    }

    fn try_to_answer(&mut self, database: Option<&Database>) -> io::Result<()> {
        let Some(sealer) = &self.sealer else { return Ok(()) };
        match sealer.receive::<Addressed>()?.request {
            WorkerRequest::EmptyCopy => {
                sealer.send(&WorkerReply::Opened, &[self.copy.insert(empty_copy()?)])?
            }
            WorkerRequest::Fits => self.fits = true,
            WorkerRequest::Finished(report) => self.report = report,
            other => handing::answer(sealer, other, database)?,
        }
        Ok(())
    }

    pub fn abandon(&self) {
        self.sealer.iter().filter(|_| !self.is_collected).for_each(Child::kill);
    }

    pub fn collected(&mut self, child: Pid) {
        self.is_collected |= self.sealer.as_ref().is_some_and(|sealer| sealer.id == child);
    }

    /// Its process has ended, and all that it said has been read.
    pub fn is_gone(&self) -> bool {
        self.is_collected && !self.is_heard
    }

    pub fn read_the_clock(&self) -> bool {
        self.report.is_ok_and(|contents| contents.depends_on_time)
    }

    pub fn end(self) -> Ended {
        let Self { start, copy, report, .. } = self;
        let copy = report.and_then(|Contents { digest, .. }| {
            let copy = copy.ok_or(SealingFault::Died)?;
            seal(&copy).map_err(|_| SealingFault::Died)?;
            let (generation, as_of, sealing_time) = (start.generation, start.since_epoch, start.at.elapsed());
            Ok((SealedCopy { generation, digest, as_of, sealing_time }, copy))
        });
        Ended { confirmed: start.at, at: Instant::now(), start, copy }
    }
}
