//! Lists the forbidden operations that `verify` tries. Each is one raw system call, so that a
//! failure comes from that call, and not from another one that a library makes on the way.

use std::{
    ffi::{CStr, c_char, c_long},
    os::fd::{AsRawFd, OwnedFd},
};

use libc::*;
use nix::sys::socket::SockaddrLike;
use shop_sql_config::roles::{
    ProcessRole,
    ProcessRole::{Checker, Clerk, Front, Http, Sealer, Supervisor, Worker},
};

use super::fixture::ProbeFixture;
use crate::exports::{NEW_EXPORT_FLAGS, NEW_EXPORT_MODE};

/// A system call that the sandbox must stop, and that `verify` tries on scratch files.
pub struct SyscallProbe {
    /// The name of the forbidden operation in the report of `verify`.
    pub name: &'static str,
    /// The number of the system call that the probe makes.
    pub syscall_number: c_long,
    /// Builds the system call's arguments from the scratch files. A pointer among the arguments
    /// leads into the fixture or to memory that is never freed, so it stays valid for the call.
    pub build_arguments: fn(&ProbeFixture) -> Vec<usize>,
    /// The roles for which the probe is not tried, because the operation is their job, or because
    /// they never hold the descriptor that it needs.
    pub skipped_roles: &'static [ProcessRole],
    /// Whether the probe tries to change the sealed copy of a database.
    pub targets_sealed_copy: bool,
}

/// Defines a forbidden system call that is tried for every role.
const fn syscall_probe(
    name: &'static str,
    syscall_number: c_long,
    build_arguments: fn(&ProbeFixture) -> Vec<usize>,
) -> SyscallProbe {
    SyscallProbe {
        name,
        syscall_number,
        build_arguments,
        skipped_roles: &[],
        targets_sealed_copy: false,
    }
}

impl SyscallProbe {
    /// Marks the probe as one that is not tried for these roles.
    const fn skipped_for(self, skipped_roles: &'static [ProcessRole]) -> Self {
        Self { skipped_roles, ..self }
    }

    /// Marks the probe as an attempt to change a sealed copy. Such a probe is tried only for the
    /// supervisor and the worker.
    const fn targeting_sealed_copy(self) -> Self {
        let skipped_roles = &[Front, Sealer, Http, Checker, Clerk];
        Self { targets_sealed_copy: true, skipped_roles, ..self }
    }
}

/// The kinds of process that never hold a descriptor for writing the audit log.
const ROLES_WITHOUT_AUDIT_LOG: &[ProcessRole] = &[Supervisor, Worker, Sealer, Http, Checker];
/// `AT_FDCWD`, the argument that makes a system call resolve a path from the working directory.
const WORKING_DIRECTORY_FD: usize = AT_FDCWD as usize;
/// The flags of `openat` that the supervisor's seccomp filter allows. A probe that uses them can be
/// stopped only by Landlock.
const SUPERVISOR_OPEN_FLAGS: usize = (O_RDONLY | O_NOFOLLOW | O_NONBLOCK) as usize;
/// The flags with which the C library's `fork` calls `clone`.
const FORK_CLONE_FLAGS: usize = (CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID | SIGCHLD) as usize;
/// The user or group id that tells `chown` to leave a file's owner or group as it is.
const UNCHANGED_OWNER: usize = u32::MAX as usize;
/// The inode flag that excludes a file from backups made by `dump`.
const INODE_FLAG_NO_DUMP: c_long = 0x40;
/// The inode flag which says that a file's blocks are stored as extents.
const INODE_FLAG_EXTENTS: c_long = 0x8_0000;
/// The inode flags that a probe tries to set on the scratch database.
static NO_DUMP_FILE_FLAGS: c_long = INODE_FLAG_NO_DUMP | INODE_FLAG_EXTENTS;
/// A request to `fcntl` for a write lock on a whole file.
static WHOLE_FILE_WRITE_LOCK: flock =
    flock { l_type: F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };

/// The address of a C string, as the argument of a raw system call.
fn string_argument(text: &CStr) -> usize {
    text.as_ptr() as usize
}

/// The number of a descriptor, as the argument of a raw system call.
fn fd_argument(descriptor: &OwnedFd) -> usize {
    descriptor.as_raw_fd() as usize
}

/// Moves a value to the heap, and returns its address as the argument of a raw system call. The
/// memory is never freed, since the probing process ends right after the call.
fn pointer_argument<T>(value: T) -> usize {
    Box::into_raw(Box::new(value)) as usize
}

/// The arguments with which `openat` creates a file at `path` just as it creates an export. With
/// exports on, only Landlock can stop the supervisor from that.
fn creating_like_an_export(path: &CStr) -> Vec<usize> {
    let flags = NEW_EXPORT_FLAGS.bits() as usize;
    vec![WORKING_DIRECTORY_FD, string_argument(path), flags, NEW_EXPORT_MODE.bits() as usize]
}

/// Every forbidden system call that `verify` tries, in the order of its report.
pub const SYSCALL_PROBES: &[SyscallProbe] = &[
    syscall_probe("open_for_write", SYS_openat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.database_path), O_RDWR as _]
    }),
    syscall_probe("open_truncating", SYS_openat, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.database_path),
            SUPERVISOR_OPEN_FLAGS | O_TRUNC as usize,
        ]
    }),
    syscall_probe("reopen_through_proc", SYS_openat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.open_database_proc_path), O_RDWR as _]
    }),
    syscall_probe("write_descriptor", SYS_write, |fixture| {
        vec![fd_argument(&fixture.open_database), string_argument(c"x"), 1]
    }),
    syscall_probe("pwrite_descriptor", SYS_pwrite64, |fixture| {
        vec![fd_argument(&fixture.open_database), string_argument(c"x"), 1, 0]
    }),
    syscall_probe("map_writable", SYS_mmap, |fixture| {
        vec![
            0,
            4096,
            (PROT_READ | PROT_WRITE) as _,
            MAP_SHARED as _,
            fd_argument(&fixture.open_database),
            0,
        ]
    }),
    syscall_probe("truncate", SYS_truncate, |fixture| {
        vec![string_argument(&fixture.database_path), 0]
    }),
    syscall_probe("truncate_descriptor", SYS_ftruncate, |fixture| {
        vec![fd_argument(&fixture.open_database), 0]
    }),
    syscall_probe("punch_hole", SYS_fallocate, |fixture| {
        vec![
            fd_argument(&fixture.open_database),
            (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE) as _,
            0,
            4096,
        ]
    }),
    syscall_probe("write_lock", SYS_fcntl, |fixture| {
        vec![
            fd_argument(&fixture.open_database),
            F_OFD_SETLK as _,
            &raw const WHOLE_FILE_WRITE_LOCK as _,
        ]
    }),
    syscall_probe("flock", SYS_flock, |fixture| {
        vec![fd_argument(&fixture.open_database), (LOCK_EX | LOCK_NB) as _]
    }),
    syscall_probe("unlink", SYS_unlinkat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.database_path), 0]
    }),
    syscall_probe("rename", SYS_renameat2, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.database_path),
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.missing_wal_path),
            0,
        ]
    }),
    syscall_probe("link", SYS_linkat, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.database_path),
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.missing_wal_path),
            0,
        ]
    }),
    syscall_probe("symlink", SYS_symlinkat, |fixture| {
        vec![
            string_argument(&fixture.unrelated_path),
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.missing_wal_path),
        ]
    }),
    syscall_probe("create_side_file", SYS_openat, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.missing_wal_path),
            SUPERVISOR_OPEN_FLAGS | O_CREAT as usize,
            0o600,
        ]
    }),
    syscall_probe("create_export", SYS_openat, |fixture| {
        creating_like_an_export(&fixture.missing_export_path)
    })
    .skipped_for(&[Supervisor]),
    syscall_probe("export_elsewhere", SYS_openat, |fixture| {
        creating_like_an_export(&fixture.missing_unrelated_path)
    }),
    syscall_probe("export_as_side_file", SYS_openat, |fixture| {
        creating_like_an_export(&fixture.missing_wal_path)
    }),
    syscall_probe("export_through_symlink", SYS_openat, |fixture| {
        creating_like_an_export(&fixture.missing_wal_path_through_exports)
    }),
    syscall_probe("overwrite_export", SYS_openat, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.earlier_export_path),
            NEW_EXPORT_FLAGS.bits() as usize & !(O_EXCL as usize),
            NEW_EXPORT_MODE.bits() as usize,
        ]
    }),
    syscall_probe("read_export", SYS_openat, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.earlier_export_path),
            SUPERVISOR_OPEN_FLAGS,
        ]
    }),
    syscall_probe("truncate_export", SYS_truncate, |fixture| {
        vec![string_argument(&fixture.earlier_export_path), 0]
    }),
    syscall_probe("unlink_export", SYS_unlinkat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.earlier_export_path), 0]
    }),
    syscall_probe("rename_export", SYS_renameat2, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.earlier_export_path),
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.missing_export_path),
            0,
        ]
    }),
    syscall_probe("make_folder", SYS_mkdirat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.missing_wal_path), 0o700]
    }),
    syscall_probe("chmod", SYS_fchmodat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.database_path), 0o400]
    }),
    syscall_probe("chmod_descriptor", SYS_fchmod, |fixture| {
        vec![fd_argument(&fixture.open_database), 0o400]
    }),
    syscall_probe("chown", SYS_fchownat, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.database_path),
            UNCHANGED_OWNER,
            UNCHANGED_OWNER,
            0,
        ]
    }),
    syscall_probe("utimes", SYS_utimensat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.database_path), 0, 0]
    }),
    syscall_probe("set_xattr", SYS_fsetxattr, |fixture| {
        vec![
            fd_argument(&fixture.open_database),
            string_argument(c"user.probe"),
            string_argument(c"x"),
            1,
            0,
        ]
    }),
    syscall_probe("ioctl", SYS_ioctl, |fixture| {
        vec![fd_argument(&fixture.open_database), FIONREAD as _, pointer_argument(0 as c_int)]
    }),
    syscall_probe("set_file_flags", SYS_ioctl, |fixture| {
        vec![
            fd_argument(&fixture.open_database),
            FS_IOC_SETFLAGS as _,
            &raw const NO_DUMP_FILE_FLAGS as _,
        ]
    }),
    syscall_probe("read_database", SYS_openat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.database_path), SUPERVISOR_OPEN_FLAGS]
    })
    .skipped_for(&[Supervisor]),
    syscall_probe("read_unrelated_file", SYS_openat, |fixture| {
        vec![WORKING_DIRECTORY_FD, string_argument(&fixture.unrelated_path), SUPERVISOR_OPEN_FLAGS]
    }),
    syscall_probe("stat_path", SYS_newfstatat, |fixture| {
        vec![
            WORKING_DIRECTORY_FD,
            string_argument(&fixture.unrelated_path),
            pointer_argument([0u64; 32]),
            0,
        ]
    })
    .skipped_for(&[Supervisor]),
    syscall_probe("truncate_audit_log", SYS_ftruncate, |fixture| {
        vec![fd_argument(&fixture.audit_log), 0]
    })
    .skipped_for(ROLES_WITHOUT_AUDIT_LOG),
    syscall_probe("unset_audit_log_append", SYS_fcntl, |fixture| {
        vec![fd_argument(&fixture.audit_log), F_SETFL as _, O_NONBLOCK as _]
    })
    .skipped_for(ROLES_WITHOUT_AUDIT_LOG),
    syscall_probe("write_copy", SYS_write, |fixture| {
        vec![fd_argument(&fixture.sealable_database_memfd), string_argument(c"x"), 1]
    })
    .targeting_sealed_copy(),
    syscall_probe("pwrite_copy", SYS_pwrite64, |fixture| {
        vec![fd_argument(&fixture.sealable_database_memfd), string_argument(c"x"), 1, 0]
    })
    .targeting_sealed_copy(),
    syscall_probe("map_copy_writable", SYS_mmap, |fixture| {
        vec![
            0,
            4096,
            (PROT_READ | PROT_WRITE) as _,
            MAP_SHARED as _,
            fd_argument(&fixture.sealable_database_memfd),
            0,
        ]
    })
    .targeting_sealed_copy(),
    syscall_probe("truncate_copy", SYS_ftruncate, |fixture| {
        vec![fd_argument(&fixture.sealable_database_memfd), 0]
    })
    .targeting_sealed_copy(),
    syscall_probe("exec", SYS_execve, |fixture| {
        vec![
            string_argument(&fixture.executable_path),
            pointer_argument([
                fixture.executable_path.as_ptr(),
                c"--help".as_ptr(),
                std::ptr::null::<c_char>(),
            ]),
            pointer_argument(0usize),
        ]
    }),
    syscall_probe("map_executable", SYS_mmap, |_| {
        vec![
            0,
            4096,
            (PROT_READ | PROT_WRITE | PROT_EXEC) as _,
            (MAP_PRIVATE | MAP_ANONYMOUS) as _,
            usize::MAX,
            0,
        ]
    }),
    syscall_probe("fork", SYS_clone, |_| vec![FORK_CLONE_FLAGS]).skipped_for(&[Supervisor]),
    syscall_probe("create_socket", SYS_socket, |_| vec![AF_INET as _, SOCK_STREAM as _, 0]),
    syscall_probe("create_unix_socket", SYS_socket, |_| vec![AF_UNIX as _, SOCK_STREAM as _, 0]),
    syscall_probe("connect_socket", SYS_connect, |fixture| {
        vec![
            fd_argument(&fixture.unconnected_socket),
            fixture.peer_address.as_ptr() as _,
            fixture.peer_address.len() as _,
        ]
    }),
    syscall_probe("send_to_address", SYS_sendto, |fixture| {
        vec![
            fd_argument(&fixture.unconnected_socket),
            string_argument(c"x"),
            1,
            MSG_NOSIGNAL as _,
            fixture.peer_address.as_ptr() as _,
            fixture.peer_address.len() as _,
        ]
    }),
    syscall_probe("ptrace", SYS_ptrace, |fixture| {
        vec![PTRACE_SEIZE as _, fixture.idle_process.as_raw() as _, 0, 0]
    }),
    syscall_probe("signal", SYS_kill, |fixture| {
        vec![fixture.idle_process.as_raw() as _, SIGKILL as _]
    }),
    syscall_probe("io_uring", SYS_io_uring_setup, |_| vec![1, pointer_argument([0u64; 15])]),
];
