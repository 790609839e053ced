//! The supervisor's record of a sealer process, and of the files that the sealer has written.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    rc::Rc,
};

use shop_sql_ipc::supervision::{CopyFileKind, SealerRunNumber, WorkerReply};
use shop_sql_sandbox::{descriptors, process, profile::SandboxProfile};

use super::copy_file::{create_empty_copy_file, seal_copy_file};
use crate::{
    child::ChildProcess,
    children::{SealerDescriptors, SealerMain},
};

/// What the supervisor starts every sealer of one database with.
pub struct SealerSpawnConfig<'a> {
    /// The function that a new sealer process runs.
    pub sealer_main: SealerMain<'a>,
    /// The sandbox profile to which each sealer must confine itself.
    pub profile: SandboxProfile,
    /// The key of the SQL function `pseudonym()`, if the policy names one.
    pub pseudonym_key: Option<&'a OwnedFd>,
    /// The number of the database that the sealer copies.
    pub database_number: usize,
}

/// The supervisor's record of a sealer process, with the files of the copy that it has written.
pub struct SealerProcess {
    /// The sealer's process id, and the channel to it.
    pub child: ChildProcess,
    /// Whether the sealer has ended and been reaped. Its process id may then be another process's.
    pub is_reaped: bool,
    /// The file that the sealer is writing, which is not sealed yet.
    unsealed_file: Option<UnsealedCopyFile>,
    /// The sealed base file of the copy, followed by the sealed file of changes if there is one.
    pub sealed_files: Vec<Rc<OwnedFd>>,
    /// The number of the run in which this sealer last made the copy anew from the database.
    pub fresh_base_run: SealerRunNumber,
}

/// A file in memory that a sealer is still writing.
struct UnsealedCopyFile {
    /// Whether the file will be the copy's base or its changed pages.
    kind: CopyFileKind,
    /// The supervisor's own descriptor on the file, by which it seals the file later.
    descriptor: OwnedFd,
}

impl SealerProcess {
    /// Forks a sealer, which begins a run at once. `is_first_policy_check` tells the sealer that no
    /// earlier sealer has found that the policy fits the database.
    pub fn spawn(config: &SealerSpawnConfig, is_first_policy_check: bool) -> io::Result<Self> {
        let (channel, supervisor) = descriptors::message_socket_pair()?;
        let sealer_descriptors = SealerDescriptors {
            supervisor_socket: supervisor,
            pseudonym_key: config.pseudonym_key.map(OwnedFd::as_fd),
            database_number: config.database_number,
            is_first_policy_check,
        };
        let pid = process::fork_child(c"shop-sql-sealer", || {
            (config.sealer_main)(&config.profile, sealer_descriptors)
        })?;
        Ok(Self {
            child: ChildProcess { pid, channel },
            is_reaped: false,
            unsealed_file: None,
            sealed_files: Vec::new(),
            fresh_base_run: 0,
        })
    }

    /// Sends the sealer a new, empty file to write, in place of any file that it has not finished.
    /// If the new file is a fresh base, the sealer's earlier files are dropped from this record.
    pub fn send_empty_file(
        &mut self,
        kind: CopyFileKind,
        run_number: SealerRunNumber,
    ) -> io::Result<()> {
        if kind == CopyFileKind::FreshBase {
            self.sealed_files.clear();
            self.fresh_base_run = run_number;
        }
        let descriptor = create_empty_copy_file()?;
        let file = self.unsealed_file.insert(UnsealedCopyFile { kind, descriptor });
        self.child.send_reply(&WorkerReply::Opened, &[&file.descriptor])
    }

    /// Seals the file that the sealer has written in this run, if any, and makes it a part of the
    /// copy. New changes replace the earlier changes, and a new base replaces the whole copy.
    pub fn seal_written_file(&mut self) -> io::Result<()> {
        let written_file = self.unsealed_file.take();
        let Some(file) = written_file else { return Ok(()) };
        seal_copy_file(&file.descriptor)?;
        match file.kind {
            CopyFileKind::ChangedPages => self.sealed_files.truncate(1),
            CopyFileKind::FreshBase | CopyFileKind::MergedBase => self.sealed_files.clear(),
        }
        self.sealed_files.push(Rc::new(file.descriptor));
        Ok(())
    }

    /// Every file in memory that the sealer has written or is writing.
    pub fn copy_files(&self) -> impl Iterator<Item = &OwnedFd> {
        let unsealed = self.unsealed_file.as_ref().map(|file| &file.descriptor);
        self.sealed_files.iter().map(Rc::as_ref).chain(unsealed)
    }

    /// How many MiB of a wholly new copy the sealer has written so far, or 0 if it is writing none.
    pub fn written_mib_of_fresh_base(&self) -> u64 {
        let Some(file) = &self.unsealed_file else { return 0 };
        if file.kind != CopyFileKind::FreshBase {
            return 0;
        }
        match descriptors::fstat(&file.descriptor) {
            Ok(metadata) => metadata.st_size as u64 >> 20,
            Err(_) => 0,
        }
    }

    /// Kills the sealer, unless it has been reaped already, and drops this record of its files.
    pub fn kill(self) {
        if !self.is_reaped {
            self.child.kill();
        }
    }
}
