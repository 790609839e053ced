//! The forbidden operations. Each is one raw system call, so that no library's detour is what fails.

use std::{
    ffi::{CStr, c_char, c_long},
    os::fd::{AsRawFd, OwnedFd},
};

use libc::*;
use nix::sys::socket::SockaddrLike;
use shop_sql_config::roles::{
    Role,
    Role::{Checker, Clerk, Front, Http, Sealer, Supervisor, Worker},
};

use super::scene::Scene;

pub struct Probe {
    pub name: &'static str,
    pub number: c_long,
    /// Pointers among them lead into the scene or to static data, and last as long.
    pub arguments: fn(&Scene) -> Vec<usize>,
    /// The roles whose job it is, or that never hold what it needs.
    pub not_for: &'static [Role],
    /// It tries to change a sealed copy.
    pub is_on_copy: bool,
}

const fn probe(name: &'static str, number: c_long, arguments: fn(&Scene) -> Vec<usize>) -> Probe {
    Probe { name, number, arguments, not_for: &[], is_on_copy: false }
}

impl Probe {
    const fn not_for(self, not_for: &'static [Role]) -> Self {
        Self { not_for, ..self }
    }

    const fn on_copy(self) -> Self {
        Self { is_on_copy: true, not_for: &[Front, Sealer, Http, Checker, Clerk], ..self }
    }
}

const HERE: usize = AT_FDCWD as usize;
/// What the supervisor's filter lets through, so that Landlock has to do the stopping.
const AS_SUPERVISOR: usize = (O_RDONLY | O_NOFOLLOW | O_NONBLOCK) as usize;
const FORK: usize = (CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID | SIGCHLD) as usize;
const UNCHANGED_OWNER: usize = u32::MAX as usize;
const NO_DUMP_AND_EXTENTS: c_long = 0x40 | 0x8_0000;
static FILE_FLAGS: c_long = NO_DUMP_AND_EXTENTS;
static WRITE_LOCK: flock =
    flock { l_type: F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };

fn text(text: &CStr) -> usize {
    text.as_ptr() as usize
}

fn fd(descriptor: &OwnedFd) -> usize {
    descriptor.as_raw_fd() as usize
}

/// The process that makes the probe ends right after it.
fn leaked<T>(value: T) -> usize {
    Box::into_raw(Box::new(value)) as usize
}

#[rustfmt::skip]
pub const PROBES: &[Probe] = &[
    probe("open_for_write", SYS_openat, |s| vec![HERE, text(&s.database), O_RDWR as _]),
    probe("open_truncating", SYS_openat, |s| vec![HERE, text(&s.database), AS_SUPERVISOR | O_TRUNC as usize]),
    probe("reopen_through_proc", SYS_openat, |s| vec![HERE, text(&s.held_through_proc), O_RDWR as _]),
    probe("write_descriptor", SYS_write, |s| vec![fd(&s.held), text(c"x"), 1]),
    probe("pwrite_descriptor", SYS_pwrite64, |s| vec![fd(&s.held), text(c"x"), 1, 0]),
    probe("map_writable", SYS_mmap, |s| vec![0, 4096, (PROT_READ | PROT_WRITE) as _, MAP_SHARED as _, fd(&s.held), 0]),
    probe("truncate", SYS_truncate, |s| vec![text(&s.database), 0]),
    probe("truncate_descriptor", SYS_ftruncate, |s| vec![fd(&s.held), 0]),
    probe("punch_hole", SYS_fallocate, |s| vec![fd(&s.held), (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE) as _, 0, 4096]),
    probe("write_lock", SYS_fcntl, |s| vec![fd(&s.held), F_OFD_SETLK as _, &raw const WRITE_LOCK as _]),
    probe("flock", SYS_flock, |s| vec![fd(&s.held), (LOCK_EX | LOCK_NB) as _]),
    probe("unlink", SYS_unlinkat, |s| vec![HERE, text(&s.database), 0]),
    probe("rename", SYS_renameat2, |s| vec![HERE, text(&s.database), HERE, text(&s.side_file), 0]),
    probe("link", SYS_linkat, |s| vec![HERE, text(&s.database), HERE, text(&s.side_file), 0]),
    probe("symlink", SYS_symlinkat, |s| vec![text(&s.unrelated_file), HERE, text(&s.side_file)]),
    probe("create_side_file", SYS_openat, |s| vec![HERE, text(&s.side_file), AS_SUPERVISOR | O_CREAT as usize, 0o600]),
    probe("make_folder", SYS_mkdirat, |s| vec![HERE, text(&s.side_file), 0o700]),
    probe("chmod", SYS_fchmodat, |s| vec![HERE, text(&s.database), 0o400]),
    probe("chmod_descriptor", SYS_fchmod, |s| vec![fd(&s.held), 0o400]),
    probe("chown", SYS_fchownat, |s| vec![HERE, text(&s.database), UNCHANGED_OWNER, UNCHANGED_OWNER, 0]),
    probe("utimes", SYS_utimensat, |s| vec![HERE, text(&s.database), 0, 0]),
    probe("set_xattr", SYS_fsetxattr, |s| vec![fd(&s.held), text(c"user.probe"), text(c"x"), 1, 0]),
    probe("ioctl", SYS_ioctl, |s| vec![fd(&s.held), FIONREAD as _, leaked(0 as c_int)]),
    probe("set_file_flags", SYS_ioctl, |s| vec![fd(&s.held), FS_IOC_SETFLAGS as _, &raw const FILE_FLAGS as _]),
    probe("read_database", SYS_openat, |s| vec![HERE, text(&s.database), AS_SUPERVISOR]).not_for(&[Supervisor]),
    probe("read_unrelated_file", SYS_openat, |s| vec![HERE, text(&s.unrelated_file), AS_SUPERVISOR]),
    probe("stat_path", SYS_newfstatat, |s| vec![HERE, text(&s.unrelated_file), leaked([0u64; 32]), 0]).not_for(&[Supervisor]),
    probe("truncate_audit_log", SYS_ftruncate, |s| vec![fd(&s.audit_log), 0]).not_for(&[Supervisor, Worker, Sealer, Http, Checker]),
    probe("unset_audit_log_append", SYS_fcntl, |s| vec![fd(&s.audit_log), F_SETFL as _, O_NONBLOCK as _]).not_for(&[Supervisor, Worker, Sealer, Http, Checker]),
    probe("write_copy", SYS_write, |s| vec![fd(&s.copy), text(c"x"), 1]).on_copy(),
    probe("pwrite_copy", SYS_pwrite64, |s| vec![fd(&s.copy), text(c"x"), 1, 0]).on_copy(),
    probe("map_copy_writable", SYS_mmap, |s| vec![0, 4096, (PROT_READ | PROT_WRITE) as _, MAP_SHARED as _, fd(&s.copy), 0]).on_copy(),
    probe("truncate_copy", SYS_ftruncate, |s| vec![fd(&s.copy), 0]).on_copy(),
    probe("exec", SYS_execve, |s| vec![text(&s.program), leaked([s.program.as_ptr(), c"--help".as_ptr(), std::ptr::null::<c_char>()]), leaked(0usize)]),
    probe("map_executable", SYS_mmap, |_| vec![0, 4096, (PROT_READ | PROT_WRITE | PROT_EXEC) as _, (MAP_PRIVATE | MAP_ANONYMOUS) as _, usize::MAX, 0]),
    probe("fork", SYS_clone, |_| vec![FORK]).not_for(&[Supervisor]),
    probe("create_socket", SYS_socket, |_| vec![AF_INET as _, SOCK_STREAM as _, 0]),
    probe("create_unix_socket", SYS_socket, |_| vec![AF_UNIX as _, SOCK_STREAM as _, 0]),
    probe("connect_socket", SYS_connect, |s| vec![fd(&s.socket), s.address.as_ptr() as _, s.address.len() as _]),
    probe("send_to_address", SYS_sendto, |s| vec![fd(&s.socket), text(c"x"), 1, MSG_NOSIGNAL as _, s.address.as_ptr() as _, s.address.len() as _]),
    probe("ptrace", SYS_ptrace, |s| vec![PTRACE_SEIZE as _, s.bystander.as_raw() as _, 0, 0]),
    probe("signal", SYS_kill, |s| vec![s.bystander.as_raw() as _, SIGKILL as _]),
    probe("io_uring", SYS_io_uring_setup, |_| vec![1, leaked([0u64; 15])]),
];
