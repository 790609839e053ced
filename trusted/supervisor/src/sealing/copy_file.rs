//! Creates and seals the files in memory that hold a copy of a database.

use std::{os::fd::OwnedFd, rc::Rc};

use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::memfd::{MFdFlags, memfd_create},
};
use shop_sql_ipc::supervision::SealedCopyInfo;

/// A sealed copy of a database that is ready to be given to workers.
pub struct FinishedCopy {
    /// What a worker is told about the copy, such as its digest and its age.
    pub info: SealedCopyInfo,
    /// The copy's sealed base file, followed by its sealed file of changed pages if it has one.
    pub files: Vec<Rc<OwnedFd>>,
}

/// Creates an empty file in memory, which a sealer can write and the supervisor can then seal.
pub fn create_empty_copy_file() -> nix::Result<OwnedFd> {
    memfd_create(c"shop-sql-copy", MFdFlags::MFD_ALLOW_SEALING)
}

/// Seals a file in memory. After that the kernel lets no process change the file's bytes or its
/// size, through any descriptor.
pub fn seal_copy_file(file: &OwnedFd) -> nix::Result<()> {
    let seals = SealFlag::F_SEAL_WRITE
        | SealFlag::F_SEAL_GROW
        | SealFlag::F_SEAL_SHRINK
        | SealFlag::F_SEAL_SEAL;
    fcntl(file, FcntlArg::F_ADD_SEALS(seals))?;
    Ok(())
}
