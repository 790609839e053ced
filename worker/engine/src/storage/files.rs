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

    pub fn sealed_copy(copy: Rc<File>) -> io::Result<Rc<Self>> {
        let mapping = Mapping::of_sealed(&copy, stamp_of(&copy)?.size as usize).ok();
        Ok(Self::unchanging(Contents::Disk(copy, mapping.into())))
    }

    pub fn read_database(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match &*self.disguise.borrow() {
            Some(disguise) => {
                io::Read::read(&mut disguise.start.get(offset as usize..).unwrap_or_default(), buffer)
            }
            None => self.database.read(buffer, offset),
        }
    }

    pub fn database_length(&self) -> io::Result<u64> {
        self.disguise.borrow().as_ref().map_or_else(|| self.database.length(), |disguise| Ok(disguise.length))
    }

    pub fn is_disguised(&self) -> bool {
        self.disguise.borrow().is_some()
    }

    fn unchanging(database: Contents) -> Rc<Self> {
        Rc::new(Self {
            database,
            wal: Contents::ABSENT,
            wal_end: 0,
            wal_index: WalIndex::private(None),
            disguise: RefCell::default(),
        })
    }
}

/// A file that can only be read.
pub enum Contents {
    Fixed(&'static [u8]),
    Disk(Rc<File>, OnceCell<Option<Mapping>>),
}

impl Contents {
    pub const ABSENT: Self = Self::Fixed(&[]);

    pub fn on_disk(file: impl Into<Rc<File>>) -> Self {
        Self::Disk(file.into(), OnceCell::new())
    }

    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::Fixed(bytes) => Ok(bytes.len() as u64),
            Self::Disk(file, _) => Ok(stamp_of(file)?.size),
        }
    }

    pub fn stamp(&self) -> io::Result<Option<Stamp>> {
        match self {
            Self::Fixed(_) => Ok(None),
            Self::Disk(file, _) => stamp_of(file).map(Some),
        }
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

    fn read_some(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::Fixed(bytes) => {
                io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)
            }
            Self::Disk(file, _) => file.read_at(buffer, offset),
        }
    }

    /// Where a page is mapped, which saves copying it. None makes SQLite `read` it.
    pub fn page(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        let Self::Disk(file, mapping) = self else { return None };
        let mapping = mapping.get_or_init(|| Mapping::new(file, self.length().ok()? as usize).ok());
        mapping.as_ref()?.address(offset, length + OVERREAD_BYTES).inspect(|&page| prefetch(page, length))
    }
}
