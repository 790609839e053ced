//! Confines a process with Landlock, seccomp and resource limits. Start at `profile`.
//!
//! **Does:** applies a sandbox profile to the calling process, for good. It also wraps the few
//! other things that need the kernel's raw interface: forking, passing descriptors and file locks.
//!
//! **Runs in:** every process. Each one calls this crate to confine itself.
//!
//! **Must not know:** SQLite, MCP, or what any one role may do. The system calls of each role are
//! data in `policy/syscalls/`, and `trusted/config` makes profiles from them.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!(
    "shop-sql-mcp builds only for Linux on x86_64 or aarch64: it depends on Landlock and seccomp. \
     On macOS or Windows, run it in a Linux container, a virtual machine or WSL 2."
);

#[cfg(all(target_os = "linux", not(target_env = "gnu")))]
compile_error!(
    "shop-sql-mcp builds only with glibc: musl makes system calls that the seccomp lists forbid. \
     The static binary of scripts/release-archive brings its own C library, so use that on Alpine."
);

#[cfg(target_os = "linux")]
pub mod c_library;
#[cfg(target_os = "linux")]
pub mod descriptors;
#[cfg(target_os = "linux")]
mod error;
#[cfg(target_os = "linux")]
pub mod file_locks;
#[cfg(target_os = "linux")]
pub mod files;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod profile;
#[cfg(target_os = "linux")]
pub mod seccomp;
#[cfg(target_os = "linux")]
pub mod syscall_list;
#[cfg(target_os = "linux")]
mod threads;
