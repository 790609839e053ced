//! Lists the descriptors that each kind of process may have open. Landlock does not restrict a
//! descriptor that is already open, so these lists complete the picture of what a process can
//! reach.
//!
//! The lists enforce nothing. `policy explain` prints them, and a test compares them with the
//! descriptors of the real processes.

use shop_sql_ipc::tool::Tool;

use self::DescriptorKind::{
    AuditLog, AuditLogToRead, Channel, DatabaseFile, Epoll, Folder, Key, PipeIn, PipeOut, Signals,
    Stderr, Stdin, Stdout, Waker,
};
use super::profiles::ProcessRole;
use crate::settings::Policy;

/// A group of descriptors that a process keeps open for one purpose.
pub struct DescriptorGroup {
    /// The descriptors of the group that the process has however many workers there are.
    pub per_process: &'static [DescriptorKind],
    /// The descriptors of the group that the process has for each worker.
    pub per_worker: &'static [DescriptorKind],
    /// The group's description, as `policy explain` prints it.
    pub description: &'static str,
}

/// What an open descriptor of one of the server's processes refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DescriptorKind {
    /// The server's standard input.
    Stdin,
    /// The server's standard output.
    Stdout,
    /// The server's standard error.
    Stderr,
    /// The audit log, open for appending only.
    AuditLog,
    /// The audit log, open for reading only.
    AuditLogToRead,
    /// The database's main file, or its `-wal`, `-shm` or `-journal` file, open for reading only.
    DatabaseFile,
    /// The folder that a Landlock rule names, open as a path only.
    Folder,
    /// A file of the sealed copy of the database, or a file that is being written for it.
    SealedCopyFile,
    /// The file of a running export, open for writing only.
    ExportFile,
    /// The file of a secret key, open for reading only.
    Key,
    /// One of a pair of connected sockets between two of the server's processes.
    Channel,
    /// The reading end of a pipe.
    PipeIn,
    /// The writing end of a pipe.
    PipeOut,
    /// A `signalfd`, from which the process reads its signals.
    Signals,
    /// The `epoll` instance of the process's event loop.
    Epoll,
    /// The `eventfd` that wakes the process's event loop.
    Waker,
}

impl ProcessRole {
    /// Every descriptor that this kind of process may have open under a policy, grouped by purpose.
    pub fn allowed_descriptors(self, policy: &Policy) -> Vec<DescriptorGroup> {
        match self {
            Self::Supervisor => supervisor_descriptors(policy),
            Self::Front => front_descriptors(policy),
            Self::Worker => worker_descriptors(policy),
            Self::Sealer => sealer_descriptors(),
            Self::Http => http_process_descriptors(),
            Self::Checker => vec![STDERR_AND_MONITOR_CHANNEL],
            Self::Clerk => clerk_descriptors(),
        }
    }
}

/// The descriptor of a front, a worker or a sealer on its socket to the supervisor.
const SUPERVISOR_CHANNEL: DescriptorGroup =
    descriptor_group(&[Channel], "a channel to the supervisor");
/// The descriptors of a worker or a sealer on the four files of a database.
const DATABASE_FILE_DESCRIPTORS: DescriptorGroup =
    descriptor_group(&[DatabaseFile; 4], "the database and its side files, read-only");
/// The descriptors of the supervisor and of the front on the files of running exports.
const EXPORT_FILE_DESCRIPTORS: DescriptorGroup = DescriptorGroup {
    per_process: &[],
    per_worker: &[DescriptorKind::ExportFile],
    description: "the new file of each running export, write-only",
};
/// The two descriptors that the team's HTTP process, checker and clerk all have.
const STDERR_AND_MONITOR_CHANNEL: DescriptorGroup =
    descriptor_group(&[Stderr, Channel], "stderr, and a channel to the monitor");
/// The descriptors of the event loop in the team's HTTP process and in its clerk.
const EVENT_LOOP_DESCRIPTORS: DescriptorGroup =
    descriptor_group(&[Epoll, Epoll, Waker], "its event loop");

/// Makes a group of descriptors whose number does not depend on the number of workers.
const fn descriptor_group(
    descriptors: &'static [DescriptorKind],
    description: &'static str,
) -> DescriptorGroup {
    DescriptorGroup { per_process: descriptors, per_worker: &[], description }
}

/// The descriptors that the supervisor may have open under a policy.
fn supervisor_descriptors(policy: &Policy) -> Vec<DescriptorGroup> {
    let mut groups = vec![
        descriptor_group(&[Stderr], "stderr"),
        descriptor_group(&[Signals], "its signals"),
        descriptor_group(&[Folder], "the database's folder, as a path only"),
        DescriptorGroup {
            per_process: &[Channel],
            per_worker: &[Channel],
            description: "a channel to each child",
        },
        descriptor_group(
            &[DatabaseFile],
            "a database file, read-only, while handing it over or comparing its header",
        ),
        descriptor_group(
            &[AuditLogToRead],
            "the audit log, read-only, to tell whether its last line is whole",
        ),
    ];
    if policy.uses_sealed_copy() {
        groups.push(descriptor_group(
            &[
                DescriptorKind::SealedCopyFile,
                DescriptorKind::SealedCopyFile,
                DescriptorKind::SealedCopyFile,
                DescriptorKind::SealedCopyFile,
                Channel,
            ],
            "the sealed copy and its changes, their successors, and a channel to the sealer",
        ));
    }
    if !policy.databases.is_empty() {
        groups.push(descriptor_group(&[], "the same for each attached database"));
    }
    if policy.offers_tool(Tool::ExportQuery) {
        groups.push(descriptor_group(&[Folder], "the export folder, as a path only"));
        groups.push(EXPORT_FILE_DESCRIPTORS);
    }
    if policy.secrets.key_file.is_some() {
        groups.push(descriptor_group(&[Key], "the key of pseudonym(), which it never reads"));
    }
    groups
}

/// The descriptors that the front may have open under a policy.
fn front_descriptors(policy: &Policy) -> Vec<DescriptorGroup> {
    let mut groups = vec![
        descriptor_group(&[Stdin, Stdout, Stderr], "stdin, stdout and stderr"),
        descriptor_group(&[AuditLog], "the audit log, append-only"),
    ];
    if policy.audit.key_file.is_some() {
        groups.push(descriptor_group(&[], "the audit key, until it has read it"));
    }
    if policy.offers_tool(Tool::ExportQuery) {
        groups.push(EXPORT_FILE_DESCRIPTORS);
    }
    groups.extend([
        descriptor_group(&[Signals, Epoll, Epoll, Waker], "its signals and its event loop"),
        SUPERVISOR_CHANNEL,
        DescriptorGroup {
            per_process: &[],
            per_worker: &[PipeIn, PipeOut],
            description: "two pipes to each worker",
        },
    ]);
    groups
}

/// The descriptors that a worker may have open under a policy.
fn worker_descriptors(policy: &Policy) -> Vec<DescriptorGroup> {
    let mut groups =
        vec![descriptor_group(&[PipeIn, PipeOut], "two pipes to the front"), SUPERVISOR_CHANNEL];
    if policy.uses_sealed_copy() {
        groups.push(descriptor_group(
            &[DescriptorKind::SealedCopyFile; 2],
            "the sealed copy and its changes, and never the database",
        ));
    } else {
        groups.push(DATABASE_FILE_DESCRIPTORS);
    }
    if !policy.databases.is_empty() {
        groups.push(descriptor_group(
            &[],
            "the same for each attached database that it has read lately",
        ));
    }
    groups
}

/// The descriptors that a sealer may have open.
fn sealer_descriptors() -> Vec<DescriptorGroup> {
    vec![
        descriptor_group(&[Stderr], "stderr"),
        SUPERVISOR_CHANNEL,
        DATABASE_FILE_DESCRIPTORS,
        descriptor_group(
            &[DescriptorKind::SealedCopyFile; 3],
            "the sealed copy, its changes, and the file that it writes",
        ),
    ]
}

/// The descriptors that the team's HTTP process may have open.
fn http_process_descriptors() -> Vec<DescriptorGroup> {
    vec![
        STDERR_AND_MONITOR_CHANNEL,
        EVENT_LOOP_DESCRIPTORS,
        descriptor_group(
            &[],
            "the listening port, its connections, a socket to the clerk, and a socket to a front \
             for each open request",
        ),
    ]
}

/// The descriptors that the team's clerk, which writes the audit log, may have open.
fn clerk_descriptors() -> Vec<DescriptorGroup> {
    vec![
        STDERR_AND_MONITOR_CHANNEL,
        EVENT_LOOP_DESCRIPTORS,
        descriptor_group(
            &[AuditLog, AuditLogToRead],
            "the team's audit log, append-only and read-only",
        ),
        descriptor_group(
            &[],
            "the audit key until it has read it, a file in memory with each caller's spent bytes, \
             and a socket to each front and to each process that serves HTTP",
        ),
    ]
}
