//! Describes what one process may do, and makes the kernel hold the process to that.
//!
//! Confinement has five steps, in this order, and none can be undone: Landlock, dropping
//! capabilities, forbidding core dumps and debuggers, resource limits, and seccomp.

use std::{
    io,
    path::{Path, PathBuf},
};

use caps::CapSet;
use nix::sys::{
    prctl,
    resource::{Resource, getrlimit, setrlimit},
};

use crate::{error::step_failed, files, seccomp, syscall_list::SyscallRule};

/// What one process may do once it is confined: its files, system calls and resource limits.
#[derive(Clone, Debug)]
pub struct SandboxProfile {
    /// The main database's folder, if the process may open the files under it for reading.
    pub readable_folder: Option<PathBuf>,
    /// The folders of attached databases that are elsewhere, whose files the process may also read.
    pub other_readable_folders: Vec<PathBuf>,
    /// The folder under which the process may create files and write them, if there is one.
    pub export_folder: Option<PathBuf>,
    /// Whether confinement fails on a kernel without Landlock, instead of using seccomp alone.
    pub landlock_required: bool,
    /// The system calls that the process may make. Any other call ends the process.
    pub syscalls: Vec<SyscallRule>,
    /// The process's resource limits (`setrlimit`). A lower limit that it inherited stays in force.
    pub limits: Vec<(Resource, u64)>,
}

/// Proof that this process is confined. Code that reads untrusted bytes asks for this proof.
#[derive(Clone, Copy, Debug)]
pub struct Confined(());

/// Proof that every step of confinement except seccomp has been applied to this process.
#[derive(Debug)]
pub struct ConfinedExceptSeccomp<'a>(&'a SandboxProfile);

impl SandboxProfile {
    /// Every folder under which the process may open files for reading.
    pub fn readable_folders(&self) -> Vec<&Path> {
        self.readable_folder
            .iter()
            .chain(&self.other_readable_folders)
            .map(PathBuf::as_path)
            .collect()
    }

    /// Returns the profile with this limit on a resource, in place of any limit that it had on it.
    pub fn with_limit(mut self, resource: Resource, limit: u64) -> Self {
        self.limits.retain(|&(limited, _)| limited != resource);
        self.limits.push((resource, limit));
        self
    }

    /// Applies the profile's Landlock rules to this process, and no other step of confinement.
    pub fn apply_landlock(&self) -> io::Result<()> {
        let export_folder = self.export_folder.as_deref();
        files::apply_landlock(&self.readable_folders(), export_folder, self.landlock_required)
    }

    /// Confines this process for good. After that, a forbidden system call ends the process, once
    /// `report` has been called with the call's number in a signal handler.
    pub fn confine(&self, report: fn(i32)) -> io::Result<Confined> {
        self.confine_except_seccomp()?.confine_syscalls(report)
    }

    /// Applies every step of confinement except seccomp to this process. The supervisor needs the
    /// steps apart, because it forks the front before it applies seccomp.
    pub fn confine_except_seccomp(&self) -> io::Result<ConfinedExceptSeccomp<'_>> {
        // Landlock comes first, since root may need its capabilities to reach the folders.
        self.apply_landlock()?;
        for set in [CapSet::Effective, CapSet::Permitted, CapSet::Inheritable] {
            caps::clear(None, set).map_err(step_failed("drop capabilities"))?;
        }
        // A core dump would hold the database's pages, and a debugger could take over the process.
        prctl::set_dumpable(false).map_err(step_failed("forbid core dumps"))?;
        for &(resource, wanted_limit) in &self.limits {
            let (inherited_limit, _) =
                getrlimit(resource).map_err(step_failed("read a resource limit"))?;
            let limit = wanted_limit.min(inherited_limit);
            setrlimit(resource, limit, limit).map_err(step_failed("set a resource limit"))?;
        }
        Ok(ConfinedExceptSeccomp(self))
    }
}

impl ConfinedExceptSeccomp<'_> {
    /// Completes this process's confinement by applying the profile's seccomp filter. `report` is
    /// called in a signal handler with the number of a forbidden system call.
    pub fn confine_syscalls(self, report: fn(i32)) -> io::Result<Confined> {
        let Self(profile) = self;
        seccomp::apply_seccomp_filter(&profile.syscalls, report)?;
        Ok(Confined(()))
    }
}
