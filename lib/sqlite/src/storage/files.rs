//! The bytes that SQLite is shown of one database: its main file, its log and the log's index.

use std::{cell::RefCell, ffi::c_void, io, rc::Rc};

use super::{
    contents::{PagedFile, ReadOnlyFile},
    wal_format::FrameHeader,
    wal_index::WalIndex,
};

/// The main file, the log and the log's index of one state of a database, as SQLite is shown them.
/// Any number of connections can read them.
pub struct DatabaseFiles {
    /// The database's main file.
    pub database: ReadOnlyFile,
    /// The write-ahead log, or `Contents::ABSENT`.
    pub wal: ReadOnlyFile,
    /// How many bytes of the log SQLite is shown.
    pub wal_end: u64,
    /// The index by which SQLite finds each page's latest frame in the log.
    pub wal_index: WalIndex,
    /// A small database that SQLite is shown in place of the main file, and without a log, while
    /// this is set. It lets SQLite parse another schema than the stored one.
    pub substitute: RefCell<Option<SubstituteDatabase>>,
    /// The object that is told of each page that SQLite reads. Only a sealer sets one.
    pub observer: RefCell<Option<Rc<dyn PageObserver>>>,
}

/// Something that is told which of a database's pages SQLite reads. Pages are numbered from 1.
pub trait PageObserver {
    /// Whether the observer must be given this page's bytes when SQLite next reads the page.
    fn needs_bytes(&self, page: u32) -> bool;
    /// SQLite has read a page. There are no bytes if it was given the address of a mapping, since
    /// another program can change those at any moment.
    fn page_read(&self, page: u32, bytes: Option<&[u8]>);
}

/// A database that SQLite is shown in place of the real one while it parses the schema.
pub struct SubstituteDatabase {
    /// The substitute's first pages, which hold its header and its schema.
    pub first_bytes: Vec<u8>,
    /// The length in bytes that the substitute claims to have.
    pub length_bytes: u64,
}

impl DatabaseFiles {
    /// The files of a database whose bytes are part of the program, as the sample's are.
    pub fn from_static_bytes(bytes: &'static [u8]) -> Rc<Self> {
        Self::without_log(ReadOnlyFile::Fixed(bytes))
    }

    /// The files of a sealed copy, which has no log.
    pub fn sealed_copy(copy: Rc<dyn PagedFile>) -> Rc<Self> {
        Self::without_log(ReadOnlyFile::Layered(copy))
    }

    /// The files of a database with this main file, of whose log SQLite sees the first `wal_end`
    /// bytes.
    pub fn new(database: ReadOnlyFile, wal: ReadOnlyFile, wal_end: u64) -> Rc<Self> {
        let (wal_index, disguise, observer) = Default::default();
        Rc::new(Self { database, wal, wal_end, wal_index, substitute: disguise, observer })
    }

    /// Whether there is a write-ahead log.
    pub fn has_log(&self) -> bool {
        !matches!(self.wal, ReadOnlyFile::Fixed(_))
    }

    /// Reads the main file for SQLite, and returns how many bytes there were.
    pub fn read_database(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if let Some(disguise) = &*self.substitute.borrow() {
            return io::Read::read(
                &mut disguise.first_bytes.get(offset as usize..).unwrap_or_default(),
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
        if self.shows_substitute()
            || observer.as_ref().is_some_and(|observer| observer.needs_bytes(page))
        {
            return None;
        }
        let address = self.database.page_address(offset, length)?;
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

    /// The length in bytes that SQLite is told the main file has.
    pub fn database_length(&self) -> io::Result<u64> {
        self.substitute
            .borrow()
            .as_ref()
            .map_or_else(|| self.database.length(), |disguise| Ok(disguise.length_bytes))
    }

    /// Whether SQLite is being shown a substitute in place of the main file.
    pub fn shows_substitute(&self) -> bool {
        self.substitute.borrow().is_some()
    }

    fn without_log(database: ReadOnlyFile) -> Rc<Self> {
        Self::new(database, ReadOnlyFile::ABSENT, 0)
    }
}

/// Whether a read has the length of a database page. SQLite reads nothing else of such a length.
fn is_a_page(bytes: &[u8]) -> bool {
    bytes.len() >= 512 && bytes.len().is_power_of_two()
}

/// The number of the page that starts at `offset`.
fn page_number(offset: u64, page_bytes: usize) -> u32 {
    (offset / page_bytes as u64) as u32 + 1
}
