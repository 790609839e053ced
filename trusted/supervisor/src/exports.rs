//! Creates the files of exports for the front, and empties each one that the front does not finish.
//!
//! A file is **unfinished** from its creation until the front asks to keep or to discard it. The
//! supervisor holds a descriptor on it for that long, since it may never open a file that exists.
//! A failed export is emptied and not removed, because Landlock could only allow the removal of
//! every file in the folder.

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::SystemTime,
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::Mode,
    unistd::{AccessFlags, access, ftruncate, write},
};
use shop_sql_ipc::supervision::{ExportName, FrontReply};
use shop_sql_sandbox::{c_library::random_bytes, files};

use crate::child;

/// The flags with which an export's file is opened. Seccomp allows writing with no other flags.
pub const NEW_EXPORT_FLAGS: OFlag = OFlag::O_WRONLY.union(OFlag::O_CREAT).union(OFlag::O_EXCL);
/// The permissions of an export's file: only its owner may read and write it.
pub const NEW_EXPORT_MODE: Mode = Mode::S_IRUSR.union(Mode::S_IWUSR);

/// Fails, with advice, unless the kernel has Landlock and `folder` is one in which this user can
/// create files.
pub fn check_exports_can_work(folder: &Path) -> Result<(), String> {
    if let Err(cause) = files::kernel_landlock_abi() {
        return Err(format!(
            "exports need Landlock, which keeps new files in their folder. {cause}"
        ));
    }
    // The added dot makes the check fail for anything that is not a folder.
    access(&folder.join("."), AccessFlags::W_OK | AccessFlags::X_OK).map_err(|errno| {
        format!(
            "cannot use the export folder {}: {}. Name an existing folder that you can write to.",
            folder.display(),
            errno.desc()
        )
    })
}

/// The export folder, with the files in it that the front is still writing.
pub struct ExportFolder {
    /// The folder's absolute path.
    path: PathBuf,
    /// The most files that may be unfinished at once.
    max_unfinished: usize,
    /// The name of each unfinished file, with the supervisor's own descriptor on it.
    unfinished: Vec<(ExportName, OwnedFd)>,
}

impl ExportFolder {
    /// Makes the record of an export folder, in which `max_unfinished` exports may run at once.
    pub fn new(path: &Path, max_unfinished: usize) -> Self {
        Self { path: path.to_owned(), max_unfinished, unfinished: Vec::new() }
    }

    /// Creates a file, and sends the front its name and a descriptor, or why there is no file.
    pub fn create_for_front(&mut self, front: &OwnedFd) -> io::Result<()> {
        match self.create_file() {
            Ok((name, file)) => {
                let sent = child::send_message(front, &FrontReply::ExportCreated(name), &[&file]);
                self.unfinished.push((name, file));
                sent
            }
            Err(errno) => child::send_message(front, &failure_reply(errno), &[]),
        }
    }

    /// Creates an empty file under a new name.
    fn create_file(&self) -> nix::Result<(ExportName, OwnedFd)> {
        if self.unfinished.len() >= self.max_unfinished {
            return Err(Errno::EMFILE);
        }
        let name = ExportName {
            unix_seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            random: u64::from_ne_bytes(random_bytes()?),
        };
        let file = open(&self.path.join(name.to_string()), NEW_EXPORT_FLAGS, NEW_EXPORT_MODE)?;
        Ok((name, file))
    }

    /// Leaves an unfinished file as it is for good, and confirms that to the front.
    pub fn keep_for_front(&mut self, name: ExportName, front: &OwnedFd) -> io::Result<()> {
        self.take_unfinished(name)?;
        child::send_message(front, &FrontReply::ExportClosed, &[])
    }

    /// Empties an unfinished file, and tells the front whether that worked.
    pub fn discard_for_front(&mut self, name: ExportName, front: &OwnedFd) -> io::Result<()> {
        let file = self.take_unfinished(name)?;
        let reply = match empty_file(name, &file) {
            Ok(()) => FrontReply::ExportClosed,
            Err(errno) => failure_reply(errno),
        };
        child::send_message(front, &reply, &[])
    }

    /// Whether the front may still be writing a file.
    pub fn has_unfinished_files(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Empties every unfinished file. The front must be dead, or it could write to one again.
    pub fn discard_unfinished_files(&mut self) {
        for (name, file) in self.unfinished.drain(..) {
            let _ = empty_file(name, &file);
        }
    }

    /// Removes a file from the list of unfinished ones. Naming any other breaks the protocol.
    fn take_unfinished(&mut self, name: ExportName) -> io::Result<OwnedFd> {
        let position = self.unfinished.iter().position(|(unfinished, _)| *unfinished == name);
        let position = position.ok_or_else(child::forbidden_request_error)?;
        let (_, file) = self.unfinished.swap_remove(position);
        Ok(file)
    }
}

/// Empties an export's file, and tells the operator on stderr if that fails.
fn empty_file(name: ExportName, file: &OwnedFd) -> nix::Result<()> {
    let outcome = ftruncate(file, 0);
    if let Err(errno) = outcome {
        let message = format!("shop-sql-mcp: cannot empty the unfinished {name}: {errno}\n");
        let _ = write(io::stderr(), message.as_bytes());
    }
    outcome
}

/// The reply which tells the front that a system call on an export's file has failed.
fn failure_reply(errno: Errno) -> FrontReply {
    FrontReply::ExportFailed { errno: errno as i32 }
}
