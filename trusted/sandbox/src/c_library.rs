//! Hides the differences between versions of glibc, so that one set of system call lists is right
//! for every version that is supported.
#![allow(unsafe_code)]

use std::{ffi::CStr, path::Path};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags},
    sys::stat::{FileStat, fstatat},
};

/// The oldest version of glibc, as major and minor number, that the system call lists have been
/// tried with. Older versions make other system calls to sleep or to open a file.
const OLDEST_GLIBC_VERSION: [u32; 2] = [2, 31];

/// Fails, with advice, if the glibc that this process runs on is too old for the sandbox.
#[cfg(target_env = "gnu")]
pub fn check_glibc_version() -> Result<(), String> {
    // SAFETY: `gnu_get_libc_version` returns a static C string.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    require_supported_glibc(&version.to_string_lossy())
}

/// Fails, with advice, if a glibc version such as `2.28` is older than the oldest supported one.
fn require_supported_glibc(version: &str) -> Result<(), String> {
    let numbers = version.split('.').map_while(|part| part.parse::<u32>().ok());
    if numbers.ge(OLDEST_GLIBC_VERSION) {
        return Ok(());
    }
    let [major, minor] = OLDEST_GLIBC_VERSION;
    Err(format!(
        "glibc {version} is too old for the sandbox, which needs {major}.{minor}. \
         Use a static binary that scripts/release-archive built on a newer system."
    ))
}

/// Reads a file's metadata, following symlinks, with the `fstatat` system call. Before glibc 2.33,
/// the library's own `stat` makes an older system call, which no seccomp list allows.
pub fn stat(path: &Path) -> nix::Result<FileStat> {
    fstatat(AT_FDCWD, path, AtFlags::empty())
}

/// Reads a file's metadata with the `fstatat` system call. If the path names a symlink, the
/// metadata is that of the symlink itself.
pub fn lstat(path: &Path) -> nix::Result<FileStat> {
    fstatat(AT_FDCWD, path, AtFlags::AT_SYMLINK_NOFOLLOW)
}

/// Gets random bytes from the kernel. The getrandom crate is not used, because in a static binary
/// it opens `/dev/urandom`, which Landlock forbids.
pub fn random_bytes<const COUNT: usize>() -> nix::Result<[u8; COUNT]> {
    const { assert!(COUNT <= 256, "the kernel may cut a longer request short") };
    let mut bytes = [0; COUNT];
    // SAFETY: `getrandom` writes at most `COUNT` bytes, which is the length of `bytes`.
    Errno::result(unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), COUNT, 0) })?;
    Ok(bytes)
}

/// Triggers the system calls that glibc makes only on a function's first use, so that no seccomp
/// list needs to allow them. A forked child keeps what those calls set up.
pub(crate) fn trigger_glibc_lazy_setup() {
    /// A comparison function for `qsort` that finds any two elements equal.
    extern "C" fn always_equal(_: *const libc::c_void, _: *const libc::c_void) -> libc::c_int {
        0
    }
    let mut bytes = [0u8; 2048];
    // SAFETY: `getrandom` and `qsort` both stay within `bytes`. Their results do not matter, since
    // glibc does its set-up before either can fail.
    unsafe {
        // From glibc 2.41, the first `getrandom` blocks signals and maps a special page.
        libc::getrandom(bytes.as_mut_ptr().cast(), 1, libc::GRND_NONBLOCK);
        // Up to glibc 2.36, the first `qsort` of 1,024 bytes or more asks for the machine's memory
        // size. SQLite's FTS3 sorts its terms with `qsort`.
        libc::qsort(bytes.as_mut_ptr().cast(), 2, bytes.len() / 2, Some(always_equal));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_compare_as_numbers() {
        let supported = ["2.4", "2.28", "2.31", "2.43.9000", "2.100", "3.0"]
            .map(|version| super::require_supported_glibc(version).is_ok());
        assert_eq!(supported, [false, false, true, true, true, true]);
    }
}
