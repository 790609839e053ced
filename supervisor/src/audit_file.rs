//! Opens the audit log, for the front to append to.

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileExt, FileTypeExt, OpenOptionsExt},
    },
    path::Path,
};

use crate::database::id_of;

pub fn open(path: &Path) -> Result<File, String> {
    try_open(path).map_err(|cause| format!("cannot open the audit log {}: {cause}", path.display()))
}

fn try_open(path: &Path) -> io::Result<File> {
    // Non-blocking, so that a pipe that nobody reads fails a call rather than hanging the server.
    let mut log =
        File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NONBLOCK).open(path)?;
    let id = id_of(&log)?;
    let file = log.metadata()?;
    let is_log = |stream: &dyn AsFd| id_of(stream.as_fd()).is_ok_and(|stream| stream == id);
    // Records must not mix with the protocol, and through stderr the front could overwrite a file.
    let carries_protocol =
        !file.file_type().is_char_device() && (is_log(&io::stdin()) || is_log(&io::stdout()));
    if carries_protocol || (file.is_file() && is_log(&io::stderr())) {
        return Err(io::Error::other("it is also stdin, stdout or stderr. Give it a file of its own"));
    }
    // A crash can leave half a line, which must not swallow the next record. A write-only log cannot be checked.
    let mut last = [b'\n'];
    if file.is_file()
        && file.len() > 0
        && let Ok(readable) = File::open(path)
    {
        readable.read_at(&mut last, file.len() - 1)?;
    }
    if last != [b'\n'] {
        log.write_all(b"\n")?;
    }
    Ok(log)
}
