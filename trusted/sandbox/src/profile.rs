//! What one process may do, and the function that makes the kernel hold it to that.

use std::{
    io,
    path::{Path, PathBuf},
};

use caps::CapSet;
use nix::sys::{
    prctl,
    resource::{Resource, getrlimit, setrlimit},
};

use crate::{error::failed, files, seccomp, syscall_list::Rule};

#[derive(Clone, Debug)]
pub struct Profile {
    /// The folder under which files may be opened, for reading.
    pub readable_folder: Option<PathBuf>,
    /// It may also read the folders of attached databases that are elsewhere.
    pub other_readable_folders: Vec<PathBuf>,
    pub landlock_required: bool,
    pub syscalls: Vec<Rule>,
    pub limits: Vec<(Resource, u64)>,
}

/// Proof that this process is confined. Code that reads untrusted bytes asks for one.
#[derive(Clone, Copy, Debug)]
pub struct Confined(());

/// Proof of everything but seccomp.
#[derive(Debug)]
pub struct FilesConfined<'a>(&'a Profile);

impl Profile {
    pub fn readable_folders(&self) -> Vec<&Path> {
        self.readable_folder
            .iter()
            .chain(&self.other_readable_folders)
            .map(PathBuf::as_path)
            .collect()
    }

    pub fn with_limit(mut self, resource: Resource, limit: u64) -> Self {
        self.limits.retain(|&(own, _)| own != resource);
        self.limits.push((resource, limit));
        self
    }

    /// Confines this process for good. A forbidden system call is passed to `report`, which runs in
    /// a signal handler, and then ends the process.
    pub fn confine(&self, report: fn(i32)) -> io::Result<Confined> {
        self.confine_files()?.confine_syscalls(report)
    }

    /// The first half of `confine`, for the supervisor, which forks the front between the two.
    pub fn confine_files(&self) -> io::Result<FilesConfined<'_>> {
        // First, since root may need its capabilities to reach the folder.
        files::restrict_to(&self.readable_folders(), self.landlock_required)?;
        for set in [CapSet::Effective, CapSet::Permitted, CapSet::Inheritable] {
            caps::clear(None, set).map_err(failed("drop capabilities"))?;
        }
        // A core dump would hold the database's pages, and a debugger could take over the process.
        prctl::set_dumpable(false).map_err(failed("forbid core dumps"))?;
        for &(resource, wanted) in &self.limits {
            let limit = wanted.min(getrlimit(resource).map_err(failed("read a resource limit"))?.0);
            setrlimit(resource, limit, limit).map_err(failed("set a resource limit"))?;
        }
        Ok(FilesConfined(self))
    }
}

impl FilesConfined<'_> {
    pub fn confine_syscalls(self, report: fn(i32)) -> io::Result<Confined> {
        seccomp::restrict(&self.0.syscalls, report)?;
        Ok(Confined(()))
    }
}
