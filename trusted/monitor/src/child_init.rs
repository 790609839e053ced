//! The first message from the monitor to a new child, which says what kind of process to become.
//!
//! A child's stdin is its channel to the monitor. The first message on that channel is one byte
//! with descriptors attached. The last descriptor is a memory file that holds the child's settings,
//! since a policy can be longer than a message may be.

use std::{
    ffi::CStr,
    fs::File,
    io::{self, Seek, Write},
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    path::PathBuf,
};

use nix::{
    sys::memfd::{MFdFlags, memfd_create},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};
use shop_sql_config::{PolicyFile, variables::VariableValues};
use shop_sql_ipc::{
    frame::{self, MAX_FRAME_BYTES},
    team::{HttpEndpoint, OAuthIssuer},
};
use shop_sql_sandbox::{descriptors, process};

/// The only command-line argument of a process that the team's monitor starts.
pub const TEAM_CHILD_FLAG: &str = "--team-child";

/// The kinds of process that the team's monitor starts, each with its settings.
#[derive(Serialize, Deserialize)]
pub enum ChildKind {
    /// A process that exits with 0 if a policy can be served, and otherwise prints why it cannot.
    PolicyTrial(PolicyAssignment),
    /// The supervisor of the callers who share one role and the same variables.
    Supervisor(PolicyAssignment),
    /// The front of one caller. The monitor hands it a channel to its supervisor, a socket to the
    /// clerk, and the caller's connection, in this order. A front for HTTP gets no connection.
    Front(PolicyAssignment),
    /// The process that parses HTTP. The monitor hands it the listening socket, and then a socket
    /// on which to ask the clerk whether the log can be written.
    Http(HttpEndpoint),
    /// The process that serves metrics. The monitor hands it the listening socket, and then a
    /// socket on which to ask the clerk for the metrics.
    Metrics,
    /// The process that checks the signatures of OAuth tokens.
    Checker(OAuthIssuer),
    /// The process that writes the audit log. The monitor hands it the file that counts each
    /// caller's bytes, the socket for health checks, and then the audit key if there is one.
    Clerk,
}

impl ChildKind {
    /// Returns the name under which this kind of child appears in `ps`.
    pub(crate) fn process_name(&self) -> &'static CStr {
        match self {
            Self::PolicyTrial(_) => c"shop-sql-trial",
            Self::Supervisor(_) => c"shop-sql-super",
            Self::Front(_) => c"shop-sql-front",
            Self::Http(_) => c"shop-sql-http",
            Self::Metrics => c"shop-sql-stats",
            Self::Checker(_) => c"shop-sql-token",
            Self::Clerk => c"shop-sql-clerk",
        }
    }
}

/// The policy and the variables under which the monitor tells a supervisor or a front to serve.
#[derive(Serialize, Deserialize)]
pub struct PolicyAssignment {
    /// The policy's text as the monitor read it, so that an edit has no effect before a reload.
    pub policy: PolicyFile,
    /// The value of each of the policy's variables.
    pub variables: VariableValues,
    /// The path of the team's audit log, if calls are logged. Only the clerk gets that file.
    pub audit_log: Option<PathBuf>,
}

/// Whether a child must refuse to run on a kernel that has no Landlock.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LandlockRequirement {
    /// The child fails to start without Landlock.
    Required,
    /// The child runs under seccomp alone if there is no Landlock.
    Optional,
}

/// The settings that the monitor writes into a memory file for a new child.
#[derive(Serialize, Deserialize)]
struct ChildSettings<Kind> {
    /// The kind of process to become: a `ChildKind`, or a reference to one while it is being sent.
    kind: Kind,
    /// Whether the child must refuse to run without Landlock.
    landlock: LandlockRequirement,
    /// The monitor's process id, by which the child checks that its parent is still alive.
    monitor_pid: u32,
}

/// Everything that a new child receives from the team's monitor at its start.
pub struct ChildInit {
    /// The kind of process that the child is to become.
    pub kind: ChildKind,
    /// The descriptors that the child was given, and whether it requires Landlock.
    pub handover: MonitorHandover,
}

/// What the team's monitor gives to a new child of any kind: descriptors, and one sandbox setting.
pub struct MonitorHandover {
    /// The child's end of its channel to the monitor.
    pub monitor_channel: OwnedFd,
    /// The other descriptors from the monitor, in the order that [`ChildKind`] gives for each kind.
    pub descriptors: Vec<OwnedFd>,
    /// Whether the child must refuse to run without Landlock. A child that has a policy follows the
    /// policy's own setting instead.
    pub requires_landlock: bool,
}

/// Sends a new child its first message on `channel`: its settings, and the `handed` descriptors.
pub fn send_child_init(
    channel: &OwnedFd,
    kind: &ChildKind,
    landlock: LandlockRequirement,
    handed: &[BorrowedFd],
) -> io::Result<()> {
    let settings = ChildSettings { kind, landlock, monitor_pid: std::process::id() };
    let mut settings_file = File::from(memfd_create(c"shop-sql-orders", MFdFlags::MFD_CLOEXEC)?);
    settings_file.write_all(&frame::encode_frame(&settings))?;
    settings_file.rewind()?;
    let mut attached: Vec<_> = handed.iter().map(AsRawFd::as_raw_fd).collect();
    attached.push(settings_file.as_raw_fd());
    descriptors::send_with_descriptors(channel, &[0], &attached)
}

impl ChildInit {
    /// Reads the monitor's first message from stdin, names this process, and makes it die with the
    /// monitor. A new child calls this before anything else.
    pub fn receive_from_monitor() -> io::Result<Self> {
        // The channel is a duplicate of stdin. Each child later closes stdin itself, together with
        // the other descriptors that it has inherited.
        let monitor_channel = io::stdin().as_fd().try_clone_to_owned()?;
        let (_, mut descriptors) =
            descriptors::receive_with_descriptors(&monitor_channel, &mut [0])?;
        let settings_file = File::from(descriptors.pop().ok_or(io::ErrorKind::UnexpectedEof)?);
        let settings: ChildSettings<ChildKind> = frame::read_frame(settings_file, MAX_FRAME_BYTES)?;

        let monitor_pid = Pid::from_raw(settings.monitor_pid as i32);
        let monitor_is_alive =
            process::set_up_child_process(settings.kind.process_name(), monitor_pid);
        if !monitor_is_alive {
            return Err(io::Error::other("the monitor has ended"));
        }
        let requires_landlock = settings.landlock == LandlockRequirement::Required;
        let handover = MonitorHandover { monitor_channel, descriptors, requires_landlock };
        Ok(Self { kind: settings.kind, handover })
    }
}
