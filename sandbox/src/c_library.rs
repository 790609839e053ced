//! Keeps one set of system call lists right for every version of glibc that is supported.
#![allow(unsafe_code)]

use std::path::Path;

use nix::{
    fcntl::{AT_FDCWD, AtFlags},
    sys::stat::{FileStat, fstatat},
};

/// Before 2.33, glibc's own `stat` is an older system call, which no list has.
pub fn stat(path: &Path) -> nix::Result<FileStat> {
    fstatat(AT_FDCWD, path, AtFlags::empty())
}

/// As `stat`, of a symlink itself.
pub fn lstat(path: &Path) -> nix::Result<FileStat> {
    fstatat(AT_FDCWD, path, AtFlags::AT_SYMLINK_NOFOLLOW)
}

/// From 2.41, the first `getrandom` blocks signals and maps a special page. A fork keeps that page.
pub(crate) fn finish_setting_up() {
    let mut byte = 0u8;
    // SAFETY: the call writes at most one byte. Its result does not matter, since the set-up comes first.
    unsafe { libc::getrandom((&raw mut byte).cast(), 1, libc::GRND_NONBLOCK) };
}
