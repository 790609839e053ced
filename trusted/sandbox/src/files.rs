//! Applies Landlock, which limits the files that a process may open.

use std::{io, path::Path, ptr};

use landlock::{
    ABI, Access, AccessFs, AccessNet, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use nix::errno::Errno;

use crate::error::step_failed;

/// The version of Landlock whose access rights the sandbox restricts. The version is fixed so that
/// a newer crate or kernel cannot change what is enforced.
const ENFORCED_LANDLOCK_ABI: ABI = ABI::V6;
/// The first version of Landlock that can keep a process from signalling unrelated processes.
pub const SIGNAL_SCOPING_ABI: u32 = 6;

/// Returns the version (ABI) of the kernel's Landlock. If there is no Landlock, the error says why
/// and what to do about it.
#[allow(unsafe_code)]
pub fn kernel_landlock_abi() -> Result<u32, &'static str> {
    /// The flag that makes `landlock_create_ruleset` return Landlock's version, and create nothing.
    const LANDLOCK_CREATE_RULESET_VERSION: libc::c_uint = 1;
    // SAFETY: with the version flag, the system call takes no memory and only returns a number.
    let result = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            ptr::null::<u8>(),
            0,
            LANDLOCK_CREATE_RULESET_VERSION,
        )
    };
    match Errno::result(result) {
        Ok(abi) => Ok(abi as u32),
        Err(Errno::EOPNOTSUPP) => Err(
            "Landlock is turned off in this kernel: add `landlock` to its `lsm=` boot parameter",
        ),
        Err(Errno::ENOSYS) => {
            Err("Landlock is missing: use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK")
        }
        Err(_) => Err("Landlock is blocked: allow the three landlock_* system calls in the \
                       container's seccomp profile"),
    }
}

/// Returns whether the kernel has Landlock. Fails, with advice, if Landlock is both missing and
/// `required`.
pub fn check_landlock_available(required: bool) -> io::Result<bool> {
    match kernel_landlock_abi() {
        Ok(_) => Ok(true),
        Err(cause) if required => Err(io::Error::other(format!(
            "{cause}. To run under seccomp alone, set sandbox.landlock = \"best-effort\" in a \
             --policy file"
        ))),
        Err(_) => Ok(false),
    }
}

/// Applies Landlock to this process. It forbids every file, TCP port and unrelated process, except
/// for reading the files under `readable_folders`, and creating and writing regular files under
/// `export_folder`. On a kernel without Landlock, this function fails if Landlock is `required`,
/// and otherwise does nothing.
pub fn apply_landlock(
    readable_folders: &[&Path],
    export_folder: Option<&Path>,
    required: bool,
) -> io::Result<()> {
    let has_landlock = check_landlock_available(required)?;
    if !has_landlock {
        return Ok(());
    }
    let mut ruleset =
        create_deny_all_ruleset().map_err(step_failed("create a Landlock ruleset"))?;
    let mut rules = Vec::new();
    for folder in readable_folders {
        let folder = PathFd::new(folder).map_err(step_failed("open the database's folder"))?;
        rules.push((folder, AccessFs::ReadFile.into()));
    }
    if let Some(folder) = export_folder {
        let folder = PathFd::new(folder).map_err(step_failed("open the export folder"))?;
        // These rights cover the folder's older files too. Seccomp keeps those from being opened.
        rules.push((folder, AccessFs::MakeReg | AccessFs::WriteFile | AccessFs::Truncate));
    }
    for (folder, rights) in rules {
        ruleset = ruleset
            .add_rule(PathBeneath::new(&folder, rights))
            .map_err(step_failed("add a Landlock rule"))?;
        // The folder stays open for good. A Landlock rule is tied to an inode, and the 9p file
        // system (WSL 2's /mnt/c) makes a new inode for a folder that nobody holds open.
        std::mem::forget(folder);
    }
    let status = ruleset.restrict_self().map_err(step_failed("apply Landlock"))?;
    // A partly enforced ruleset is accepted: an older kernel enforces the rights that it knows, and
    // seccomp covers the rest.
    if status.ruleset == RulesetStatus::NotEnforced {
        return Err(io::Error::other(
            "cannot apply Landlock: the kernel did not enforce the ruleset",
        ));
    }
    Ok(())
}

/// Creates a Landlock ruleset that forbids all access to files, TCP ports and unrelated processes.
fn create_deny_all_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .handle_access(AccessFs::from_all(ENFORCED_LANDLOCK_ABI))?
        .handle_access(AccessNet::from_all(ENFORCED_LANDLOCK_ABI))?
        .scope(Scope::from_all(ENFORCED_LANDLOCK_ABI))?
        .create()
}
