//! The bytes of one file, wherever they are: on disk, in memory, or in the layers of a sealed copy.

use std::{cell::OnceCell, ffi::c_void, fs::File, io, rc::Rc};

use shop_sql_ipc::supervision::FileStamp;

use super::{
    mapping::{Mapping, prefetch},
    supervisor_client::stamp_of,
};
use crate::system::{self, Operation};

/// How many bytes past the end of a corrupt page SQLite may read. They must be valid memory too.
const OVERREAD_BYTES: usize = 256;

/// A file that is put together from the pages of other files.
pub trait PagedFile {
    /// The file's length in bytes.
    fn length(&self) -> u64;
    /// Reads from `offset`, at most to the end of that page, and returns how many bytes it has
    /// read.
    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// The address in memory of the page at `offset`, if the page is mapped.
    fn page_address(&self, offset: usize, length: usize) -> Option<*mut c_void>;
}

/// The one file that SQLite may write: the copy that a sealer is making, in memory.
pub trait WritableFile {
    /// The file's length in bytes.
    fn length(&self) -> u64;
    /// Reads at most to the end of a page, and returns how many bytes there were.
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes one page.
    fn write(&self, page: &[u8], offset: u64) -> crate::error::Result<()>;
}

/// The bytes of a file that can only be read.
pub enum ReadOnlyFile {
    /// Bytes that are part of the program.
    Fixed(&'static [u8]),
    /// An open file, and its memory mapping, which is made when it is first needed.
    Disk(Rc<File>, OnceCell<Option<Mapping>>),
    /// A copy of a file in this process's memory, followed by `OVERREAD_BYTES` of padding.
    Memory(Vec<u8>),
    /// A sealed copy, whose pages lie in its base file and its changes file.
    Layered(Rc<dyn PagedFile>),
}

impl ReadOnlyFile {
    /// The contents of a file that does not exist.
    pub const ABSENT: Self = Self::Fixed(&[]);

    /// The contents of an open file.
    pub fn on_disk(file: impl Into<Rc<File>>) -> Self {
        Self::Disk(file.into(), OnceCell::new())
    }

    /// The contents of a file that the kernel has sealed against changes, mapped at once.
    pub fn sealed(file: File) -> io::Result<Self> {
        let mapping = Mapping::of_sealed(&file, stamp_of(&file)?.size as usize).ok();
        Ok(Self::Disk(file.into(), mapping.into()))
    }

    /// Fills `buffer` with the whole file and the padding that `Contents::Memory` needs.
    pub fn read_all(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        let length = self.length()? as usize;
        buffer.reserve_exact((length + OVERREAD_BYTES).saturating_sub(buffer.len()));
        buffer.resize(length + OVERREAD_BYTES, 0);
        let read = self.read(&mut buffer[..length], 0)?;
        buffer[read..].fill(0);
        Ok(())
    }

    /// The file's present length in bytes.
    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::Fixed(bytes) => Ok(bytes.len() as u64),
            Self::Disk(file, _) => Ok(stamp_of(file)?.size),
            Self::Memory(bytes) => Ok((bytes.len() - OVERREAD_BYTES) as u64),
            Self::Layered(pages) => Ok(pages.length()),
        }
    }

    /// The file's inode, size and change time. Only a file on disk has them.
    pub fn stamp(&self) -> io::Result<Option<FileStamp>> {
        let Self::Disk(file, _) = self else { return Ok(None) };
        stamp_of(file).map(Some)
    }

    /// Whether the file's memory mapping can still be used now that the file has this length. It
    /// must lie within the file, and cover at least half of it.
    pub fn mapping_suits_length(&self, length: u64) -> bool {
        let Self::Disk(_, mapping) = self else { return true };
        let mapped = mapping.get().and_then(Option::as_ref).map(Mapping::length);
        mapped.is_none_or(|mapped| (mapped..=mapped * 2).contains(&(length as usize)))
    }

    /// Fills `buffer` from `offset`, and returns how many bytes there were before the file's end.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            let length = self.read_some(&mut buffer[done..], offset + done as u64)?;
            if length == 0 {
                break;
            }
            done += length;
        }
        Ok(done)
    }

    /// Reads some bytes from `offset`, and returns their number, which is 0 only at the file's end.
    pub fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut from = |bytes: &[u8]| {
            io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)
        };
        match self {
            Self::Fixed(bytes) => from(bytes),
            Self::Memory(bytes) => from(&bytes[..bytes.len() - OVERREAD_BYTES]),
            Self::Disk(file, _) => system::read_at(file, buffer, offset),
            Self::Layered(pages) => pages.read_some(buffer, offset),
        }
    }

    /// The address in memory of the page at `offset`, if it has one. SQLite reads the page there
    /// without copying it, and never writes it.
    pub fn page_address(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        match self {
            Self::Memory(bytes) => bytes
                .get(offset..offset + length + OVERREAD_BYTES)
                .map(|page| page.as_ptr().cast_mut().cast()),
            Self::Layered(pages) => pages.page_address(offset, length),
            Self::Fixed(_) | Self::Disk(..) => {
                let page = self.mapping()?.address(offset, length + OVERREAD_BYTES)?;
                system::before(Operation::Fetch);
                prefetch(page, length);
                Some(page)
            }
        }
    }

    /// The file's memory mapping, which this makes the first time. A file that cannot be mapped has
    /// none.
    fn mapping(&self) -> Option<&Mapping> {
        let Self::Disk(file, mapping) = self else { return None };
        mapping.get_or_init(|| Mapping::new(file, self.length().ok()? as usize).ok()).as_ref()
    }
}
