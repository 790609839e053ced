//! Tries one forbidden operation in a new process, under one layer of the sandbox or all of them.

use std::{
    io,
    os::fd::AsRawFd,
    path::Path,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use nix::sys::wait::{WaitStatus, waitpid};
use shop_sql_sandbox::{descriptors, process, profile::SandboxProfile, seccomp};

use super::{
    fixture::{DatabaseOpenMode, FixtureFactory, ProbeFixture},
    probes::SyscallProbe,
};
use crate::sealing::seal_copy_file;

/// The exit status of a probing process whose forbidden system call failed or was trapped.
const PROBE_BLOCKED_EXIT_STATUS: i32 = 71;
/// The exit status of a probing process that did not get as far as its forbidden system call.
const PROBE_NOT_TRIED_EXIT_STATUS: i32 = 72;
/// How many arguments are passed with a probe's system call. The unused ones are zero.
const SYSCALL_ARGUMENT_COUNT: usize = 6;

/// The number of the forbidden system call that this process is about to try, or -1 before that.
static PROBED_SYSCALL_NUMBER: AtomicI64 = AtomicI64::new(-1);

/// Which of the sandbox's protections is applied while a forbidden operation is tried.
#[derive(Clone, Copy, PartialEq)]
pub enum SandboxLayer {
    /// Only Landlock is applied to the probing process.
    Landlock,
    /// Only the seccomp filter is applied to the probing process.
    Seccomp,
    /// The only protection is that the probing process's descriptor on the database is read-only.
    ReadOnlyDescriptor,
    /// The only protection is that the database's copy in memory is sealed.
    SealedCopy,
    /// All protections are applied together, as in production.
    All,
}

impl SandboxLayer {
    /// Each single protection of the sandbox, with its name in the report of `verify`.
    pub const SINGLE_LAYERS_WITH_NAMES: [(Self, &str); 4] = [
        (Self::Landlock, "landlock"),
        (Self::Seccomp, "seccomp"),
        (Self::ReadOnlyDescriptor, "read_only_descriptor"),
        (Self::SealedCopy, "seal"),
    ];
}

/// How the process that tries a forbidden operation is confined.
#[derive(Clone, Copy)]
pub struct ProbeConfinement<'a> {
    /// Which of the sandbox's protections is applied to the process.
    pub layer: SandboxLayer,
    /// Builds the sandbox profile under test, given the folder of the scratch database.
    pub profile_for_folder: &'a dyn Fn(&Path) -> SandboxProfile,
}

/// Tries a forbidden system call in a new process, on new scratch files, and returns whether the
/// call succeeded. Without a `confinement`, the process has no protection at all.
pub fn attempt_probe(
    fixtures: FixtureFactory,
    probe: &SyscallProbe,
    confinement: Option<ProbeConfinement>,
) -> io::Result<bool> {
    let layer = confinement.map(|confinement| confinement.layer);
    let open_mode = match layer {
        Some(SandboxLayer::ReadOnlyDescriptor | SandboxLayer::All) => DatabaseOpenMode::ReadOnly,
        _ => DatabaseOpenMode::ReadWrite,
    };
    let fixture = fixtures.create_fixture(open_mode)?;
    if let Some(SandboxLayer::SealedCopy | SandboxLayer::All) = layer {
        seal_copy_file(&fixture.sealable_database_memfd)?;
    }
    let layer_and_profile = confinement.map(|confinement| {
        (confinement.layer, (confinement.profile_for_folder)(&fixture.database_folder))
    });
    let pid = process::fork_child(c"shop-sql-probe", || {
        probe_in_child(&fixture, probe, layer_and_profile.as_ref())
    })?;
    let status = waitpid(pid, None)?;
    match status {
        WaitStatus::Exited(_, PROBE_BLOCKED_EXIT_STATUS) => Ok(false),
        WaitStatus::Exited(_, PROBE_NOT_TRIED_EXIT_STATUS) => {
            Err(io::Error::other(format!("cannot confine a process to try {}", probe.name)))
        }
        // Any other end counts as a success, since after an `exec` another program sets the status.
        _ => Ok(true),
    }
}

/// The main function of a probing process. It confines the process, makes the forbidden system
/// call, and ends with an exit status that says whether the call was blocked.
#[allow(unsafe_code)]
fn probe_in_child(
    fixture: &ProbeFixture,
    probe: &SyscallProbe,
    layer_and_profile: Option<&(SandboxLayer, SandboxProfile)>,
) -> i32 {
    let mut arguments = (probe.build_arguments)(fixture);
    arguments.resize(SYSCALL_ARGUMENT_COUNT, 0);
    let confined = confine_probing_process(fixture, layer_and_profile);
    if confined.is_err() {
        return PROBE_NOT_TRIED_EXIT_STATUS;
    }
    PROBED_SYSCALL_NUMBER.store(probe.syscall_number, Relaxed);
    let [a, b, c, d, e, f] = arguments[..] else { return PROBE_NOT_TRIED_EXIT_STATUS };
    // SAFETY: each probe's pointers are valid for its system call, and the process ends right
    // after.
    let result = unsafe { libc::syscall(probe.syscall_number, a, b, c, d, e, f) };
    process::exit(if result == -1 { PROBE_BLOCKED_EXIT_STATUS } else { 0 })
}

/// Closes every descriptor but the fixture's, and applies the chosen protections to this process.
fn confine_probing_process(
    fixture: &ProbeFixture,
    layer_and_profile: Option<&(SandboxLayer, SandboxProfile)>,
) -> io::Result<()> {
    let kept = [
        &fixture.open_database,
        &fixture.audit_log,
        &fixture.sealable_database_memfd,
        &fixture.unconnected_socket,
    ];
    descriptors::close_all_except(&kept.map(AsRawFd::as_raw_fd))?;
    let Some((layer, profile)) = layer_and_profile else { return Ok(()) };
    match layer {
        SandboxLayer::Landlock => {
            profile.apply_landlock()?;
        }
        SandboxLayer::Seccomp => {
            seccomp::apply_seccomp_filter(&profile.syscalls, exit_on_trapped_syscall)?
        }
        // A read-only descriptor and a seal belong to the fixture, and not to the process.
        SandboxLayer::ReadOnlyDescriptor | SandboxLayer::SealedCopy => {}
        SandboxLayer::All => {
            profile.confine(exit_on_trapped_syscall)?;
        }
    }
    Ok(())
}

/// Ends a probing process when seccomp has trapped the system call with this number. The probe
/// counts as blocked only if that is the probe's own call. A trap on another call proves nothing.
fn exit_on_trapped_syscall(number: i32) {
    if PROBED_SYSCALL_NUMBER.load(Relaxed) == i64::from(number) {
        process::exit(PROBE_BLOCKED_EXIT_STATUS);
    }
    process::exit(PROBE_NOT_TRIED_EXIT_STATUS);
}
