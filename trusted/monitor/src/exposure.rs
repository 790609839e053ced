//! What a Unix user could do to a file, by its mode and access list and those of the folders above it.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use shop_sql_supervisor::real;

use crate::accounts::Account;

const READ: u32 = 4;
const WRITE: u32 = 2;
const SEARCH: u32 = 1;
/// Symlinks can form a circle.
const MAX_STEPS: usize = 1000;
const STICKY: u32 = 0o1000;
/// The tags of an access list's entries, from the kernel's `posix_acl.h`.
const NAMED_USER: u16 = 2;
const OWNING_GROUP: u16 = 4;
const NAMED_GROUP: u16 = 8;

pub fn is_out_of_sight(path: &Path) -> bool {
    fs::metadata(path).is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

pub fn can_read(who: &Account, path: &Path) -> bool {
    opens(who, &real(path), READ)
}

/// That includes making the file, or putting another in its place.
pub fn can_write(who: &Account, path: &Path) -> bool {
    let target = real(path);
    let makes = !target.exists()
        && target.parent().is_some_and(|folder| opens(who, folder, WRITE | SEARCH));
    makes || opens(who, &target, WRITE) || can_take_over(who, path)
}

/// Whether they can rename the file, or a folder or a link on the way to it.
pub fn can_take_over(who: &Account, path: &Path) -> bool {
    steps_to(path).iter().any(|step| {
        let Some(folder) = step.parent().and_then(|folder| fs::canonicalize(folder).ok()) else {
            return false;
        };
        let owns = |file: Metadata| file.uid() == who.uid;
        let is_sticky =
            fs::metadata(&folder).is_ok_and(|own| own.mode() & STICKY != 0 && !owns(own));
        opens(who, &folder, WRITE | SEARCH)
            && (!is_sticky || fs::symlink_metadata(step).is_ok_and(owns))
    })
}

/// Every name that is looked up on the way to the file, also through each symlink.
fn steps_to(path: &Path) -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> = path.ancestors().map(Path::to_owned).collect();
    for at in 0..MAX_STEPS {
        let Some(step) = all.get(at) else { break };
        if let Ok(target) = fs::read_link(step) {
            let target = step.with_file_name("").join(target);
            all.extend(target.ancestors().map(Path::to_owned));
        }
    }
    all.retain(|step| step.file_name().is_some());
    all
}

/// A file's second name could be in any folder.
fn opens(who: &Account, path: &Path, wanted: u32) -> bool {
    let has_another_name = fs::metadata(path).is_ok_and(|file| file.is_file() && file.nlink() > 1);
    may(who, path, wanted)
        && (has_another_name || path.ancestors().skip(1).all(|folder| may(who, folder, SEARCH)))
}

fn may(who: &Account, path: &Path, wanted: u32) -> bool {
    let Ok(file) = fs::metadata(path) else { return false };
    // An owner can change the mode.
    if who.uid == 0 || who.uid == file.uid() {
        return true;
    }
    // With an access list, the group's bits are the most that any of its entries grants.
    let (most, of_others) = (file.mode() >> 3, file.mode());
    let entries = access_list(path).unwrap_or(vec![(OWNING_GROUP, most, 0)]);
    let granted = |applies: &dyn Fn(u16, u32) -> bool| {
        let own = entries.iter().filter(|&&(tag, _, id)| applies(tag, id));
        own.map(|(_, rights, _)| rights & most & wanted == wanted).max()
    };
    let is_in = |gid| who.groups.contains(&gid);
    granted(&|tag, id| tag == NAMED_USER && id == who.uid)
        .or_else(|| {
            granted(&|tag, id| {
                tag == OWNING_GROUP && is_in(file.gid()) || tag == NAMED_GROUP && is_in(id)
            })
        })
        .unwrap_or(of_others & wanted == wanted)
}

/// Each entry's tag, rights and id.
fn access_list(path: &Path) -> Option<Vec<(u16, u32, u32)>> {
    let mut bytes = vec![0; 64 << 10];
    let length = rustix::fs::getxattr(path, "system.posix_acl_access", &mut bytes[..]).ok()?;
    let (entries, _) = bytes.get(4..length)?.as_chunks::<8>();
    let entry = |&[a, b, rights, _, id @ ..]: &[u8; 8]| {
        (u16::from_le_bytes([a, b]), rights.into(), u32::from_le_bytes(id))
    };
    Some(entries.iter().map(entry).collect())
}
