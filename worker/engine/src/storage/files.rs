//! The bytes that one connection sees: the database, its log and the log's index.

use std::{
    cell::{OnceCell, RefCell},
    ffi::c_void,
    fs::File,
    io,
    os::unix::fs::FileExt,
    rc::Rc,
};

use shop_sql_wire::supervision::Stamp;

use super::{
    broker::stamp_of,
    mapping::{Mapping, prefetch},
    wal_index::WalIndex,
};

/// SQLite may read this far past the end of a corrupt page.
const OVERREAD_BYTES: usize = 256;

pub struct Files {
    pub database: Contents,
    pub wal: Contents,
    /// SQLite sees the log up to here.
    pub wal_end: u64,
    pub wal_index: WalIndex,
    /// While it is set, SQLite sees this in place of the database, and no log.
    pub disguise: RefCell<Option<Disguise>>,
    /// In a sealer, this is told of each page that SQLite reads.
    pub observer: RefCell<Option<Box<Observer>>>,
}

/// It gets a page's number and its bytes.
pub type Observer = dyn Fn(u32, &[u8]);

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

    pub fn new(database: Contents, wal: Contents, wal_end: u64, wal_index: WalIndex) -> Rc<Self> {
        Rc::new(Self {
            database,
            wal,
            wal_end,
            wal_index,
            disguise: RefCell::default(),
            observer: RefCell::default(),
        })
    }

    pub fn read_database(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match &*self.disguise.borrow() {
            Some(disguise) => {
                io::Read::read(&mut disguise.start.get(offset as usize..).unwrap_or_default(), buffer)
            }
            None => self.database.read(buffer, offset).inspect(|_| self.observe(buffer, offset)),
        }
    }

    /// Where a page of the database is mapped. None makes SQLite read it.
    pub fn database_page(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        let page = self.database.page(offset, length).filter(|_| !self.is_disguised())?;
        if self.observer.borrow().is_some() {
            self.database.with_bytes(offset, length, |bytes| self.observe(bytes, offset as u64)).ok()?;
        }
        Some(page)
    }

    fn observe(&self, bytes: &[u8], offset: u64) {
        if let Some(observer) = self.observer.borrow().as_ref().filter(|_| is_a_page(bytes)) {
            observer((offset / bytes.len() as u64) as u32 + 1, bytes);
        }
    }

    pub fn read_wal(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = self.wal.read(buffer, offset)?;
        if let Some(observer) = self.observer.borrow().as_ref().filter(|_| is_a_page(buffer)) {
            // A frame's header starts with its page's number.
            let mut number = [0; 4];
            self.wal.read(&mut number, offset.saturating_sub(24))?;
            observer(u32::from_be_bytes(number), buffer);
        }
        Ok(length)
    }

    pub fn database_length(&self) -> io::Result<u64> {
        self.disguise.borrow().as_ref().map_or_else(|| self.database.length(), |disguise| Ok(disguise.length))
    }

    pub fn is_disguised(&self) -> bool {
        self.disguise.borrow().is_some()
    }

    fn unchanging(database: Contents) -> Rc<Self> {
        Self::new(database, Contents::ABSENT, 0, WalIndex::private(None))
    }
}

/// SQLite reads nothing else of such a length.
fn is_a_page(bytes: &[u8]) -> bool {
    bytes.len() >= 512 && bytes.len().is_power_of_two()
}

/// A file whose pages lie in others.
pub trait Pages {
    fn length(&self) -> u64;
    /// Reads at most to the end of a page.
    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn page(&self, offset: usize, length: usize) -> Option<*mut c_void>;
}

/// A file that can only be read.
pub enum Contents {
    Fixed(&'static [u8]),
    Disk(Rc<File>, OnceCell<Option<Mapping>>),
    /// A private copy, which ends in `OVERREAD_BYTES` that are no part of it.
    Memory(Box<[u8]>),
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

    pub fn in_memory(&self) -> io::Result<Self> {
        let length = self.length()? as usize;
        let mut bytes = vec![0; length + OVERREAD_BYTES];
        self.read(&mut bytes[..length], 0)?;
        Ok(Self::Memory(bytes.into()))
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
        let mut from =
            |bytes: &[u8]| io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer);
        match self {
            Self::Fixed(bytes) => from(bytes),
            Self::Memory(bytes) => from(&bytes[..bytes.len() - OVERREAD_BYTES]),
            Self::Disk(file, _) => file.read_at(buffer, offset),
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
            _ => self
                .mapping()?
                .address(offset, length + OVERREAD_BYTES)
                .inspect(|&page| prefetch(page, length)),
        }
    }

    /// Shows `look` some bytes, which are zeros past the end. They may be changing, so it must only hash them.
    pub fn with_bytes<T>(
        &self,
        offset: usize,
        length: usize,
        look: impl FnOnce(&[u8]) -> T,
    ) -> io::Result<T> {
        if let Some(bytes) = self.mapping().and_then(|mapping| mapping.bytes_to_hash(offset, length)) {
            return Ok(look(bytes));
        }
        let mut bytes = vec![0; length];
        self.read(&mut bytes, offset as u64)?;
        Ok(look(&bytes))
    }

    fn mapping(&self) -> Option<&Mapping> {
        let Self::Disk(file, mapping) = self else { return None };
        mapping.get_or_init(|| Mapping::new(file, self.length().ok()? as usize).ok()).as_ref()
    }
}
