//! Landlock: which files a process may open.

use std::{io, path::Path, ptr};

use landlock::{
    ABI, Access, AccessFs, AccessNet, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use nix::errno::Errno;

use crate::error::failed;

/// Fixed here so that a newer crate or kernel cannot change what is enforced.
const RIGHTS: ABI = ABI::V6;
/// The first ABI that keeps a process from signalling others.
pub const SIGNAL_SCOPING_ABI: u32 = 6;

/// The kernel's Landlock ABI, or why there is none and what to do about it.
#[allow(unsafe_code)]
pub fn kernel_abi() -> Result<u32, &'static str> {
    const CREATE_RULESET_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call takes no memory and only returns a number.
    let abi = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            ptr::null::<u8>(),
            0,
            CREATE_RULESET_VERSION,
        )
    };
    Errno::result(abi).map(|abi| abi as u32).map_err(|errno| match errno {
        Errno::EOPNOTSUPP => {
            "Landlock is turned off in this kernel: add `landlock` to its `lsm=` boot parameter"
        }
        Errno::ENOSYS => "Landlock is missing: use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK",
        _ => {
            "Landlock is blocked: allow the three landlock_* system calls in the container's seccomp profile"
        }
    })
}

/// Whether there is Landlock. An error, with the remedy, if there is none and it is `required`.
pub fn check_available(required: bool) -> io::Result<bool> {
    match kernel_abi() {
        Err(cause) if required => Err(io::Error::other(format!(
            "{cause}. To run under seccomp alone, set sandbox.landlock = \"best-effort\" in a --policy file"
        ))),
        abi => Ok(abi.is_ok()),
    }
}

/// Forbids every file, TCP port and foreign process, except reading files under `readable_folders`.
pub fn restrict_to(readable_folders: &[&Path], required: bool) -> io::Result<()> {
    if !check_available(required)? {
        return Ok(());
    }
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(RIGHTS))
        .and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(RIGHTS)))
        .and_then(|ruleset| ruleset.scope(Scope::from_all(RIGHTS)))
        .and_then(Ruleset::create)
        .map_err(failed("create a Landlock ruleset"))?;
    for folder in readable_folders {
        let folder = PathFd::new(folder).map_err(failed("open the database's folder"))?;
        ruleset = ruleset
            .add_rule(PathBeneath::new(&folder, AccessFs::ReadFile))
            .map_err(failed("add a Landlock rule"))?;
        // The rule is tied to an inode, and 9p (WSL 2's /mnt/c) makes a new one for a folder that nobody holds open.
        std::mem::forget(folder);
    }
    let status = ruleset.restrict_self().map_err(failed("apply Landlock"))?;
    // An older kernel enforces the rights that it knows, and seccomp covers the rest.
    if status.ruleset == RulesetStatus::NotEnforced {
        return Err(io::Error::other(
            "cannot apply Landlock: the kernel did not enforce the ruleset",
        ));
    }
    Ok(())
}
