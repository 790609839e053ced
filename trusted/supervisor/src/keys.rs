//! Opens a secret key's file for the child that uses the key. The supervisor never reads a key,
//! because every child is a fork of the supervisor and would inherit its bytes.

use std::{
    fs::File,
    io,
    ops::RangeInclusive,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

use nix::unistd::{Gid, getegid, getgroups};
use shop_sql_config::MIN_KEY_BYTES;

use crate::database::file_id_of_descriptor;

/// The lengths that the file of a secret key may have.
const ALLOWED_KEY_FILE_BYTES: RangeInclusive<u64> = MIN_KEY_BYTES as u64..=1 << 20;
/// The permission bits that let a file's group or other users read or write it.
const GROUP_OR_OTHERS_READ_WRITE_BITS: u32 = 0o066;
/// The permission bit that lets a file's group read it.
const GROUP_READ_BIT: u32 = 0o040;

/// Opens the file of a secret key for reading, without reading it. Fails unless the file is a
/// regular one, of a valid length, that other users can neither read nor write. A file of
/// root's may be readable by one of this process's own groups.
pub fn open_key_file(path: &Path) -> Result<File, String> {
    open_and_check_key_file(path)
        .map_err(|cause| format!("cannot use the key {}: {cause}", path.display()))
}

/// Opens the file of a secret key, and checks its type, length and permissions. The error does not
/// name the file.
fn open_and_check_key_file(path: &Path) -> io::Result<File> {
    // The file is opened without blocking, so that a pipe in its place does not hang the start.
    let key = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let key_id = file_id_of_descriptor(&key)?;
    let metadata = key.metadata()?;
    let stream_ids = [
        file_id_of_descriptor(io::stdin()).ok(),
        file_id_of_descriptor(io::stdout()).ok(),
        file_id_of_descriptor(io::stderr()).ok(),
    ];
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if stream_ids.contains(&Some(key_id)) {
        return Err(io::Error::other(
            "it is also stdin, stdout or stderr. Give it a file of its own",
        ));
    }
    if !ALLOWED_KEY_FILE_BYTES.contains(&metadata.len()) {
        return Err(io::Error::other(
            "it must hold at least 32 bytes, and at most 1 MiB. \
             Make one with `head -c 32 /dev/urandom`",
        ));
    }
    let mut forbidden_bits = GROUP_OR_OTHERS_READ_WRITE_BITS;
    if metadata.uid() == 0 && is_own_group(metadata.gid()) {
        forbidden_bits &= !GROUP_READ_BIT;
    }
    if metadata.mode() & forbidden_bits != 0 {
        return Err(io::Error::other("other users can read or write it. Run `chmod 600` on it"));
    }
    Ok(key)
}

/// Returns whether this process runs with the group. Kubernetes gives a secret to root and to the
/// pod's `fsGroup`, which is a supplementary group.
fn is_own_group(gid: u32) -> bool {
    let gid = Gid::from_raw(gid);
    gid == getegid() || getgroups().is_ok_and(|groups| groups.contains(&gid))
}
