//! Works out whether a Unix user could read, write or replace a file. The answer follows from the
//! owner, the mode and the POSIX access control list (ACL) of the file and of the folders above it.
//!
//! The team service uses this to refuse to start when a caller could bypass their role, for example
//! by reading the database file directly, or by renaming the folder that holds their policy.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use shop_sql_supervisor::resolve_symlinks;

use crate::accounts::UnixAccount;

/// The `r` bit among the three permission bits of a user, a group or others.
const READ_PERMISSION: u32 = 4;
/// The `w` bit among the three permission bits of a user, a group or others.
const WRITE_PERMISSION: u32 = 2;
/// The `x` bit of a folder's permissions, which lets a user look up names in the folder.
const SEARCH_PERMISSION: u32 = 1;
/// The mode bit of a folder, such as `/tmp`, in which only an owner may rename or remove a file.
const STICKY_BIT: u32 = 0o1000;

/// The most path components that are examined for symlinks, since symlinks can form a loop.
const MAX_PATH_COMPONENTS: usize = 1000;

/// The tag of an ACL entry for a user given by id. The value is from the kernel's `posix_acl.h`.
const ACL_NAMED_USER: u16 = 2;
/// The tag of the ACL entry for a file's own group. The value is from the kernel's `posix_acl.h`.
const ACL_OWNING_GROUP: u16 = 4;
/// The tag of an ACL entry for a group given by id. The value is from the kernel's `posix_acl.h`.
const ACL_NAMED_GROUP: u16 = 8;
/// The length of the version number with which a stored ACL starts.
const ACL_HEADER_BYTES: usize = 4;
/// The largest value that Linux allows an extended attribute, such as an ACL, to have.
const MAX_XATTR_BYTES: usize = 64 << 10;

/// One entry of a file's POSIX access control list.
struct AclEntry {
    /// Whom the entry is for: `ACL_NAMED_USER`, `ACL_OWNING_GROUP`, `ACL_NAMED_GROUP` or another
    /// tag.
    tag: u16,
    /// The read, write and execute bits that the entry grants.
    permissions: u32,
    /// The user id or group id, in an entry for a named user or a named group.
    user_or_group_id: u32,
}

/// Returns whether this process is denied the permission to look at a file's owner and mode.
pub fn cannot_be_examined(path: &Path) -> bool {
    fs::metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// Returns whether `user` could open the file at `path` for reading.
pub fn user_can_read(user: &UnixAccount, path: &Path) -> bool {
    user_can_open(user, &resolve_symlinks(path), READ_PERMISSION)
}

/// Returns whether `user` could look up names in `folder`, whose path must hold no symlink.
pub fn user_can_enter(user: &UnixAccount, folder: &Path) -> bool {
    user_can_open(user, folder, SEARCH_PERMISSION)
}

/// Returns whether `user` could write the file at `path`, create it, or put another in its place.
pub fn user_can_write(user: &UnixAccount, path: &Path) -> bool {
    let target = resolve_symlinks(path);
    let can_create = !target.exists()
        && target.parent().is_some_and(|folder| user_can_change_folder(user, folder));
    can_create || user_can_open(user, &target, WRITE_PERMISSION) || user_can_replace(user, path)
}

/// Returns whether `user` could rename the file at `path`, or a folder or a symlink on the way to
/// it.
pub fn user_can_replace(user: &UnixAccount, path: &Path) -> bool {
    paths_on_the_way_to(path).iter().any(|component| user_can_rename(user, component))
}

/// Returns whether `user` could rename the last component of `path` within its folder.
fn user_can_rename(user: &UnixAccount, path: &Path) -> bool {
    let Some(parent) = path.parent() else { return false };
    let Ok(folder) = fs::canonicalize(parent) else { return false };
    if !user_can_change_folder(user, &folder) {
        return false;
    }
    let is_sticky_for_user = fs::metadata(&folder)
        .is_ok_and(|folder| folder.mode() & STICKY_BIT != 0 && folder.uid() != user.uid);
    if is_sticky_for_user {
        return fs::symlink_metadata(path).is_ok_and(|file| file.uid() == user.uid);
    }
    true
}

/// Returns whether `user` could add names to a folder and remove names from it.
fn user_can_change_folder(user: &UnixAccount, folder: &Path) -> bool {
    user_can_open(user, folder, WRITE_PERMISSION | SEARCH_PERMISSION)
}

/// Lists every path that the kernel looks up in order to reach `path`: the path itself, the folders
/// above it, and the same for the target of each symlink among those.
fn paths_on_the_way_to(path: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = path.ancestors().map(Path::to_owned).collect();
    for index in 0..MAX_PATH_COMPONENTS {
        let Some(component) = paths.get(index) else { break };
        if let Ok(link_target) = fs::read_link(component) {
            let resolved_target = component.with_file_name("").join(link_target);
            paths.extend(resolved_target.ancestors().map(Path::to_owned));
        }
    }
    paths.retain(|component| component.file_name().is_some());
    paths
}

/// Returns whether `user` has the `wanted` permissions on a file, and can reach the file through
/// the folders above it. A file with a second hard link counts as reachable, since that link could
/// be in any folder.
fn user_can_open(user: &UnixAccount, path: &Path, wanted: u32) -> bool {
    if !user_has_permissions(user, path, wanted) {
        return false;
    }
    let has_second_link = fs::metadata(path).is_ok_and(|file| file.is_file() && file.nlink() > 1);
    if has_second_link {
        return true;
    }
    path.ancestors().skip(1).all(|folder| user_has_permissions(user, folder, SEARCH_PERMISSION))
}

/// Returns whether a file's own mode and ACL give `user` all the `wanted` permission bits. As in
/// the kernel, an entry for the user decides first, then those for the user's groups, then the bits
/// for others.
fn user_has_permissions(user: &UnixAccount, path: &Path, wanted: u32) -> bool {
    let Ok(file) = fs::metadata(path) else { return false };
    // Root has every permission, and a file's owner can get any permission by changing the mode.
    if user.uid == 0 || user.uid == file.uid() {
        return true;
    }
    // If the file has an ACL, the mode's group bits are a mask: the most that any ACL entry grants.
    let group_bits = file.mode() >> 3;
    let entries = match read_acl(path) {
        Some(entries) => entries,
        None => {
            vec![AclEntry { tag: ACL_OWNING_GROUP, permissions: group_bits, user_or_group_id: 0 }]
        }
    };
    let mut deciding_entries: Vec<&AclEntry> =
        entries.iter().filter(|entry| entry.is_for_user(user)).collect();
    if deciding_entries.is_empty() {
        deciding_entries =
            entries.iter().filter(|entry| entry.is_for_group_of(user, &file)).collect();
    }
    if deciding_entries.is_empty() {
        return file.mode() & wanted == wanted;
    }
    deciding_entries.iter().any(|entry| entry.permissions & group_bits & wanted == wanted)
}

impl AclEntry {
    /// Returns whether this ACL entry names `user` by their user id.
    fn is_for_user(&self, user: &UnixAccount) -> bool {
        self.tag == ACL_NAMED_USER && self.user_or_group_id == user.uid
    }

    /// Returns whether this entry of `file`'s ACL is for a group that `user` belongs to.
    fn is_for_group_of(&self, user: &UnixAccount, file: &Metadata) -> bool {
        match self.tag {
            ACL_OWNING_GROUP => user.group_ids.contains(&file.gid()),
            ACL_NAMED_GROUP => user.group_ids.contains(&self.user_or_group_id),
            _ => false,
        }
    }
}

/// Reads the entries of a file's POSIX access control list. Returns `None` if the file has no list.
fn read_acl(path: &Path) -> Option<Vec<AclEntry>> {
    let mut bytes = vec![0; MAX_XATTR_BYTES];
    let length = rustix::fs::getxattr(path, "system.posix_acl_access", &mut bytes[..]).ok()?;
    // A stored entry has two bytes of tag, two of permissions and four of id, all little-endian.
    let (stored_entries, _) = bytes.get(ACL_HEADER_BYTES..length)?.as_chunks::<8>();
    let mut entries = Vec::new();
    for &[tag_low, tag_high, permissions, _, id @ ..] in stored_entries {
        entries.push(AclEntry {
            tag: u16::from_le_bytes([tag_low, tag_high]),
            permissions: permissions.into(),
            user_or_group_id: u32::from_le_bytes(id),
        });
    }
    Some(entries)
}
