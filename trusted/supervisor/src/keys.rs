//! Opens a key for the child that uses it. The supervisor never reads one: every child is a fork of it.

use std::{
    fs::File,
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use shop_sql_config::MIN_KEY_BYTES;

use crate::database::id_of;

const KEY_BYTES: std::ops::RangeInclusive<u64> = MIN_KEY_BYTES as u64..=1 << 20;
const OPEN_TO_OTHERS: u32 = 0o066;

pub fn open(path: &Path) -> Result<File, String> {
    try_open(path).map_err(|cause| format!("cannot use the key {}: {cause}", path.display()))
}

fn try_open(path: &Path) -> io::Result<File> {
    // Non-blocking, so that a pipe in its place does not hang the start.
    let key = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (id, file) = (id_of(&key)?, key.metadata()?);
    let streams = [id_of(io::stdin()), id_of(io::stdout()), id_of(io::stderr())];
    let mistake = if !file.is_file() {
        "it is not a regular file"
    } else if streams.into_iter().flatten().any(|stream| stream == id) {
        "it is also stdin, stdout or stderr. Give it a file of its own"
    } else if !KEY_BYTES.contains(&file.len()) {
        "it must hold at least 32 bytes, and at most 1 MiB. Make one with `head -c 32 /dev/urandom`"
    } else if file.mode() & OPEN_TO_OTHERS != 0 {
        "other users can read or write it. Run `chmod 600` on it"
    } else {
        return Ok(key);
    };
    Err(io::Error::other(mistake))
}
