//! The bytes that one connection sees: the database, its log and the log's index.

use std::{
    cell::{OnceCell, RefCell},
    ffi::c_void,
    fs::File,
    io,
    rc::Rc,
};

use shop_sql_ipc::supervision::Stamp;

use super::{
    broker::stamp_of,
    mapping::{Mapping, prefetch},
    wal_format::FrameHeader,
    wal_index::WalIndex,
};
use crate::system::{self, Operation};

/// SQLite may read this far past the end of a corrupt page.
const OVERREAD_BYTES: usize = 256;

/// The bytes of one state of a database. Any number of connections can read them.
pub struct Files {
    /// The main file.
    pub database: Contents,
    /// The write-ahead log, or `Contents::ABSENT`.
    pub wal: Contents,
    /// How many bytes of the log SQLite is shown.
    pub wal_end: u64,
    /// The log's index.
    pub wal_index: WalIndex,
    /// While this is set, SQLite sees it in place of the database, and sees no log.
    pub disguise: RefCell<Option<Disguise>>,
    /// In a sealer, this is told of each page that SQLite reads.
    pub observer: RefCell<Option<Rc<dyn PageObserver>>>,
}

/// Something that is told which of a database's pages SQLite reads. Pages are numbered from 1.
pub trait PageObserver {
    /// Whether the next read of this page must come with the page's bytes.
    fn needs_bytes(&self, page: u32) -> bool;
    /// SQLite has read a page. There are no bytes if it was given the address of a mapping, since
    /// another program can change those at any moment.
    fn page_read(&self, page: u32, bytes: Option<&[u8]>);
}

/// The start of another database, and the length that it claims.
pub struct Disguise {
    pub start: Vec<u8>,
    pub length: u64,
}

impl Files {
    pub fn sample(bytes: &'static [u8]) -> Rc<Self> {
        Self::unchanging(Contents::Fixed(bytes))
    }

    pub fn sealed_copy(copy: Rc<dyn Pages>) -> Rc<Self> {
        Self::unchanging(Contents::Layered(copy))
    }

    pub fn new(database: Contents, wal: Contents, wal_end: u64) -> Rc<Self> {
        let (wal_index, disguise, observer) = Default::default();
        Rc::new(Self { database, wal, wal_end, wal_index, disguise, observer })
    }

    /// Whether there is a write-ahead log.
    pub fn has_log(&self) -> bool {
        !matches!(self.wal, Contents::Fixed(_))
    }

    /// Reads the main file for SQLite, and returns how many bytes there were.
    pub fn read_database(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if let Some(disguise) = &*self.disguise.borrow() {
            return io::Read::read(
                &mut disguise.start.get(offset as usize..).unwrap_or_default(),
                buffer,
            );
        }
        let length = self.database.read(buffer, offset)?;
        if let Some(observer) = &*self.observer.borrow()
            && is_a_page(buffer)
        {
            observer.page_read(page_number(offset, buffer.len()), Some(buffer));
        }
        Ok(length)
    }

    /// The address at which a page of the main file is mapped. None makes SQLite read the page.
    pub fn database_page(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        let page = page_number(offset as u64, length);
        let observer = self.observer.borrow();
        if self.is_disguised()
            || observer.as_ref().is_some_and(|observer| observer.needs_bytes(page))
        {
            return None;
        }
        let address = self.database.page(offset, length)?;
        if let Some(observer) = &*observer {
            observer.page_read(page, None);
        }
        Some(address)
    }

    /// Reads the log for SQLite, and returns how many bytes there were.
    pub fn read_wal(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = self.wal.read(buffer, offset)?;
        if let Some(observer) = &*self.observer.borrow()
            && is_a_page(buffer)
        {
            observer.page_read(FrameHeader::before_page(&self.wal, offset)?.page(), Some(buffer));
        }
        Ok(length)
    }

    pub fn database_length(&self) -> io::Result<u64> {
        self.disguise
            .borrow()
            .as_ref()
            .map_or_else(|| self.database.length(), |disguise| Ok(disguise.length))
    }

    pub fn is_disguised(&self) -> bool {
        self.disguise.borrow().is_some()
    }

    fn unchanging(database: Contents) -> Rc<Self> {
        Self::new(database, Contents::ABSENT, 0)
    }
}

/// SQLite reads nothing else of such a length.
fn is_a_page(bytes: &[u8]) -> bool {
    bytes.len() >= 512 && bytes.len().is_power_of_two()
}

/// The number of the page that starts at `offset`.
fn page_number(offset: u64, page_bytes: usize) -> u32 {
    (offset / page_bytes as u64) as u32 + 1
}

/// A file whose pages lie in others.
pub trait Pages {
    fn length(&self) -> u64;
    /// Reads at most to the end of a page.
    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn page(&self, offset: usize, length: usize) -> Option<*mut c_void>;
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

/// A file that can only be read.
pub enum Contents {
    Fixed(&'static [u8]),
    Disk(Rc<File>, OnceCell<Option<Mapping>>),
    /// A private copy, which ends in `OVERREAD_BYTES` that are no part of it.
    Memory(Vec<u8>),
    Layered(Rc<dyn Pages>),
}

impl Contents {
    pub const ABSENT: Self = Self::Fixed(&[]);

    pub fn on_disk(file: impl Into<Rc<File>>) -> Self {
        Self::Disk(file.into(), OnceCell::new())
    }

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

    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::Fixed(bytes) => Ok(bytes.len() as u64),
            Self::Disk(file, _) => Ok(stamp_of(file)?.size),
            Self::Memory(bytes) => Ok((bytes.len() - OVERREAD_BYTES) as u64),
            Self::Layered(pages) => Ok(pages.length()),
        }
    }

    pub fn stamp(&self) -> io::Result<Option<Stamp>> {
        let Self::Disk(file, _) = self else { return Ok(None) };
        stamp_of(file).map(Some)
    }

    /// Whether a mapping that was made earlier lies within a file of this length, and covers most of it.
    pub fn suits_length(&self, length: u64) -> bool {
        let Self::Disk(_, mapping) = self else { return true };
        let mapped = mapping.get().and_then(Option::as_ref).map(Mapping::length);
        mapped.is_none_or(|mapped| (mapped..=mapped * 2).contains(&(length as usize)))
    }

    /// Returns how many bytes there were to read.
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

    /// Where a page is in memory, which saves copying it. SQLite never writes there.
    pub fn page(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        match self {
            Self::Memory(bytes) => bytes
                .get(offset..offset + length + OVERREAD_BYTES)
                .map(|page| page.as_ptr().cast_mut().cast()),
            Self::Layered(pages) => pages.page(offset, length),
            Self::Fixed(_) | Self::Disk(..) => {
                let page = self.mapping()?.address(offset, length + OVERREAD_BYTES)?;
                system::before(Operation::Fetch);
                prefetch(page, length);
                Some(page)
            }
        }
    }

    fn mapping(&self) -> Option<&Mapping> {
        let Self::Disk(file, mapping) = self else { return None };
        mapping.get_or_init(|| Mapping::new(file, self.length().ok()? as usize).ok()).as_ref()
    }
}
