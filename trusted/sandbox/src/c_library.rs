//! Keeps one set of system call lists right for every version of glibc that is supported.
#![allow(unsafe_code)]

use std::{ffi::CStr, path::Path};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags},
    sys::stat::{FileStat, fstatat},
};

/// The oldest that the lists have been tried with. Older ones make other calls, to sleep or to open a file.
const OLDEST: [u32; 2] = [2, 31];

/// Fails, with the cure, if this process's glibc is too old.
#[cfg(target_env = "gnu")]
pub fn check_version() -> Result<(), String> {
    // SAFETY: the call returns a static C string.
    check(&unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy())
}

fn check(version: &str) -> Result<(), String> {
    if version.split('.').map_while(|part| part.parse::<u32>().ok()).ge(OLDEST) {
        return Ok(());
    }
    let [major, minor] = OLDEST;
    Err(format!(
        "glibc {version} is too old for the sandbox, which needs {major}.{minor}. Use a static binary that \
         scripts/release-archive built on a newer system."
    ))
}

/// Before 2.33, glibc's own `stat` is an older system call, which no list has.
pub fn stat(path: &Path) -> nix::Result<FileStat> {
    fstatat(AT_FDCWD, path, AtFlags::empty())
}

/// As `stat`, of a symlink itself.
pub fn lstat(path: &Path) -> nix::Result<FileStat> {
    fstatat(AT_FDCWD, path, AtFlags::AT_SYMLINK_NOFOLLOW)
}

/// In a static binary the getrandom crate opens `/dev/urandom`, which Landlock forbids.
pub fn random_bytes<const COUNT: usize>() -> nix::Result<[u8; COUNT]> {
    const { assert!(COUNT <= 256, "the kernel may cut a longer request short") };
    let mut bytes = [0; COUNT];
    // SAFETY: the call writes at most `COUNT` bytes.
    Errno::result(unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), COUNT, 0) })?;
    Ok(bytes)
}

/// Makes the calls that glibc makes only on a function's first use, so that no list needs them. A fork keeps what they set up.
pub(crate) fn finish_setting_up() {
    extern "C" fn equal(_: *const libc::c_void, _: *const libc::c_void) -> libc::c_int {
        0
    }
    let mut bytes = [0u8; 2048];
    // SAFETY: both calls stay within `bytes`. Their results do not matter, since the set-up comes first.
    unsafe {
        // From 2.41, this blocks signals and maps a special page.
        libc::getrandom(bytes.as_mut_ptr().cast(), 1, libc::GRND_NONBLOCK);
        // Up to 2.36, a sort of 1,024 bytes or more asks for the machine's memory size. FTS3 sorts its terms so.
        libc::qsort(bytes.as_mut_ptr().cast(), 2, bytes.len() / 2, Some(equal));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_compare_as_numbers() {
        let supported = ["2.4", "2.28", "2.31", "2.43.9000", "2.100", "3.0"]
            .map(|version| super::check(version).is_ok());
        assert_eq!(supported, [false, false, true, true, true, true]);
    }
}
