//! Opens the audit log, for the front to append to, and tells the front how it ends.

use std::{
    fs::File,
    io,
    os::{
        fd::AsFd,
        unix::fs::{FileExt, FileTypeExt, OpenOptionsExt},
    },
    path::Path,
};

use shop_sql_sandbox::descriptors;

use crate::database::id_of;

/// The log, for reading. None if it is no regular file, or can only be written.
pub fn open_to_read(log: &File, path: &Path) -> Option<File> {
    log.metadata().ok().filter(|file| file.is_file())?;
    File::open(path).ok().filter(|readable| id_of(readable).ok() == id_of(log).ok())
}

/// A crash or a full disk can leave half a line, which must not swallow any server's next record.
pub fn ends_midline(log: &File) -> bool {
    let mut last = [b'\n'];
    let length = descriptors::status(log).map_or(0, |file| file.st_size as u64);
    log.read_at(&mut last, length.saturating_sub(1)).is_ok() && last != [b'\n']
}

pub fn open(path: &Path) -> Result<File, String> {
    try_open(path).map_err(|cause| format!("cannot open the audit log {}: {cause}", path.display()))
}

fn try_open(path: &Path) -> io::Result<File> {
    // Non-blocking, so that a pipe that nobody reads fails a call rather than hanging the server.
    let log = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let id = id_of(&log)?;
    let file = log.metadata()?;
    let is_log = |stream: &dyn AsFd| id_of(stream.as_fd()).is_ok_and(|stream| stream == id);
    // Records must not mix with the protocol, and through stderr the front could overwrite a file.
    let carries_protocol =
        !file.file_type().is_char_device() && (is_log(&io::stdin()) || is_log(&io::stdout()));
    if carries_protocol || (file.is_file() && is_log(&io::stderr())) {
        return Err(io::Error::other(
            "it is also stdin, stdout or stderr. Give it a file of its own",
        ));
    }
    Ok(log)
}
