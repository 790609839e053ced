//! A sealer's process, and the files that it has written.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    rc::Rc,
};

use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::memfd::{MFdFlags, memfd_create},
};
use shop_sql_ipc::supervision::{Generation, Layer, WorkerReply};
use shop_sql_sandbox::{descriptors, process, profile::Profile};

use crate::{
    child::Child,
    children::{SealerCode, SealerDescriptors},
};

pub struct Sealer {
    pub child: Child,
    /// After that its process id may be another's.
    pub is_collected: bool,
    /// The file that it is writing.
    draft: Option<(Layer, OwnedFd)>,
    /// The sealed base, and then any sealed changes.
    pub layers: Vec<Rc<OwnedFd>>,
    /// The run that wrote its last fresh base.
    pub origin: Generation,
}

pub fn empty_copy() -> nix::Result<OwnedFd> {
    memfd_create(c"shop-sql-copy", MFdFlags::MFD_ALLOW_SEALING)
}

/// From here on the kernel lets nobody change it, through any descriptor.
pub fn seal(copy: &OwnedFd) -> nix::Result<()> {
    let seals = SealFlag::F_SEAL_WRITE
        | SealFlag::F_SEAL_GROW
        | SealFlag::F_SEAL_SHRINK
        | SealFlag::F_SEAL_SEAL;
    fcntl(copy, FcntlArg::F_ADD_SEALS(seals)).map(drop)
}

impl Sealer {
    pub fn start(
        code: SealerCode,
        profile: &Profile,
        key: Option<&OwnedFd>,
        database: usize,
        is_first: bool,
    ) -> io::Result<Self> {
        let (channel, supervisor) = descriptors::channel()?;
        let handed =
            SealerDescriptors { supervisor, key: key.map(OwnedFd::as_fd), database, is_first };
        let child =
            Child { id: process::spawn(c"shop-sql-sealer", || code(profile, handed))?, channel };
        Ok(Self { child, is_collected: false, draft: None, layers: Vec::new(), origin: 0 })
    }

    pub fn hand_empty_file(&mut self, layer: Layer, run: Generation) -> io::Result<()> {
        if layer == Layer::FreshBase {
            (self.layers, self.origin) = (Vec::new(), run);
        }
        self.child.send(&WorkerReply::Opened, &[&self.draft.insert((layer, empty_copy()?)).1])
    }

    /// Makes the file that it has written, if any, a part of the copy.
    pub fn seal_draft(&mut self) -> io::Result<()> {
        let Some((layer, file)) = self.draft.take() else { return Ok(()) };
        seal(&file)?;
        self.layers.truncate(usize::from(layer == Layer::Changes));
        self.layers.push(Rc::new(file));
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &OwnedFd> {
        self.layers.iter().map(Rc::as_ref).chain(self.draft.iter().map(|(_, file)| file))
    }

    pub fn mib_of_fresh_base(&self) -> u64 {
        let fresh = self.draft.as_ref().filter(|(layer, _)| *layer == Layer::FreshBase);
        fresh
            .and_then(|(_, file)| descriptors::status(file).ok())
            .map_or(0, |file| file.st_size as u64 >> 20)
    }

    pub fn end(self) {
        if !self.is_collected {
            self.child.kill();
        }
    }
}
