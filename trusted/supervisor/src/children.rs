//! The code that each child runs, and the descriptors that it is handed.

use std::{
    fs::File,
    os::fd::{BorrowedFd, OwnedFd},
};

use shop_sql_sandbox::profile::Profile;

/// Each runs in a new fork and returns its exit status. It must close every descriptor that it was
/// not handed, and confine itself to the profile, before it reads anything.
pub struct Children<'a> {
    pub worker: &'a dyn Fn(&Profile, WorkerDescriptors) -> i32,
    pub sealer: SealerCode<'a>,
}

pub type FrontCode<'a> = &'a dyn Fn(&Profile, FrontDescriptors) -> i32;
pub type SealerCode<'a> = &'a dyn Fn(&Profile, SealerDescriptors) -> i32;

pub struct FrontDescriptors {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub audit_log: Option<File>,
    /// No other process keeps it.
    pub audit_key: Option<File>,
    pub supervisor: OwnedFd,
}

pub struct WorkerDescriptors<'a> {
    pub requests: OwnedFd,
    pub replies: OwnedFd,
    pub supervisor: OwnedFd,
    /// The key of `pseudonym()`. A sealed worker gets none.
    pub key: Option<BorrowedFd<'a>>,
}

pub struct SealerDescriptors<'a> {
    pub supervisor: OwnedFd,
    pub key: Option<BorrowedFd<'a>>,
    /// The number of the one database that the channel leads to.
    pub database: usize,
    /// No earlier sealer of that database has found that the policy fits.
    pub is_first: bool,
}
