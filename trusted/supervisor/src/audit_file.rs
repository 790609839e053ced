//! Opens the audit log for the front to append to, and tells whether the log's last line is whole.

use std::{
    fs::File,
    io,
    os::{
        fd::AsFd,
        unix::fs::{FileExt, FileTypeExt, OpenOptionsExt},
    },
    path::Path,
};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use shop_sql_ipc::supervision::FileId;
use shop_sql_sandbox::descriptors;

use crate::database::file_id_of_descriptor;

/// The permissions of a newly created audit log: only its owner may read and write it.
const NEW_AUDIT_LOG_PERMISSIONS: u32 = 0o600;

/// Opens the audit log for appending, and creates it if it does not exist. Fails if the log is also
/// one of the server's standard streams, in a way that could mix or overwrite records.
pub fn open_audit_log(path: &Path) -> Result<File, String> {
    open_and_check_audit_log(path)
        .map_err(|cause| format!("cannot open the audit log {}: {cause}", path.display()))
}

/// Returns a duplicate of stdout that behaves as an audit log must: a file is only appended to, and
/// a full pipe or socket does not block. Stdout is not opened anew, since a socket cannot be.
pub fn open_stdout_as_audit_log() -> io::Result<File> {
    let log = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let file_type = log.metadata()?.file_type();
    let mut flags = OFlag::from_bits_retain(fcntl(&log, FcntlArg::F_GETFL)?);
    if file_type.is_file() {
        if is_open_on_file(io::stderr(), file_id_of_descriptor(&log)?) {
            return Err(io::Error::other("its file is also stderr. Give it a file of its own"));
        }
        flags |= OFlag::O_APPEND;
    } else if file_type.is_fifo() || file_type.is_socket() {
        flags |= OFlag::O_NONBLOCK;
    }
    fcntl(&log, FcntlArg::F_SETFL(flags))?;
    Ok(log)
}

/// Opens the audit log at `path` a second time, for reading. Returns `None` if the log is not a
/// regular file, if it cannot be read, or if `path` names another file than the open `log`.
pub fn open_audit_log_to_read(log: &File, path: &Path) -> Option<File> {
    let metadata = log.metadata().ok()?;
    if !metadata.is_file() {
        return None;
    }
    let readable_log = File::open(path).ok()?;
    if file_id_of_descriptor(&readable_log).ok() != file_id_of_descriptor(log).ok() {
        return None;
    }
    Some(readable_log)
}

/// Whether the audit log ends in an unfinished line, as its last byte shows. A crash or a full disk
/// can leave half a line, and the next record must not be appended to that line.
pub fn audit_log_ends_midline(log: &File) -> bool {
    let length = descriptors::fstat(log).map_or(0, |metadata| metadata.st_size as u64);
    // Reading an empty log leaves the newline in the buffer, so an empty log counts as whole.
    let mut last_byte = [b'\n'];
    let outcome = log.read_at(&mut last_byte, length.saturating_sub(1));
    outcome.is_ok() && last_byte != [b'\n']
}

/// Opens the audit log for appending, and checks it against the standard streams. The error does
/// not name the file.
fn open_and_check_audit_log(path: &Path) -> io::Result<File> {
    // The log is non-blocking, so that a pipe which nobody reads fails a call instead of hanging
    // the server.
    let log = File::options()
        .append(true)
        .create(true)
        .mode(NEW_AUDIT_LOG_PERMISSIONS)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let log_id = file_id_of_descriptor(&log)?;
    let file_type = log.metadata()?.file_type();
    // The log's records must not mix with the MCP messages on stdin and stdout.
    let mixes_with_protocol = !file_type.is_char_device()
        && (is_open_on_file(io::stdin(), log_id) || is_open_on_file(io::stdout(), log_id));
    // Stderr need not be append-only, so through it the front could overwrite a regular file.
    if mixes_with_protocol || (file_type.is_file() && is_open_on_file(io::stderr(), log_id)) {
        return Err(io::Error::other(
            "it is also stdin, stdout or stderr. Give it a file of its own",
        ));
    }
    Ok(log)
}

/// Whether a descriptor is open on the file with this device and inode.
fn is_open_on_file(descriptor: impl AsFd, file: FileId) -> bool {
    file_id_of_descriptor(descriptor).is_ok_and(|id| id == file)
}
