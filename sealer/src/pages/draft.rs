//! The copy's file, as the sealer writes it.
//!
//! A sealed file can never change. So the first run writes a *base* file, and each later run writes a
//! new *changes* file with every page that differs from the base. When that grows too large, the run
//! *folds* the two into a new base. `LayeredDatabaseCopy` describes the format of the changes file.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    fs::File,
    hash::{DefaultHasher, Hasher},
    io,
    os::unix::fs::FileExt,
    rc::Rc,
};

use shop_sql_ipc::supervision::CopyFileKind;
use shop_sql_sqlite::{
    error::Result,
    storage::{
        COPY_PAGE_BYTES, LayeredDatabaseCopy, PagedFile, ReadOnlyFile, SupervisorClient,
        WritableFile,
    },
};

use super::page_log::PageLog;

/// The changes are folded into the base when they have more than one in this many of the copy's pages.
/// Every run copies the whole changes file, and the old and the new one exist side by side.
const BASE_PAGES_PER_CHANGED_PAGE: u64 = 16;
/// Up to this many changed pages are never folded into the base, however small the copy is.
const MIN_PAGES_TO_FOLD: u64 = 32;
/// More than this many changed pages are always folded into the base, however large the copy is.
const MAX_UNFOLDED_PAGES: u64 = 16_384;
/// How many bytes are copied from one file to another at a time.
const COPY_BUFFER_BYTES: usize = 256 << 10;

/// The copy's file while the sealer can still write it. Page indexes here count from 0.
pub struct Draft {
    /// The base and the changes, which together are the copy.
    layers: LayeredDatabaseCopy,
    supervisor_client: SupervisorClient,
    /// The file that the present run is writing, and which layer it will become.
    unsealed_file: RefCell<Option<(CopyFileKind, Rc<File>)>>,
    /// The indexes of the pages that the present run has written to the changes file.
    pages_written: RefCell<BTreeSet<u32>>,
    /// A digest of every page that has been written, up to the end of the last run.
    content_digest: Cell<u64>,
    /// Which of the copy's pages have been read and written.
    pub log: PageLog,
}

impl Draft {
    /// Asks the supervisor for an empty file, and makes that the base of a new copy.
    pub fn empty(supervisor_client: &SupervisorClient) -> Result<Rc<Self>> {
        let base = Rc::new(supervisor_client.create_copy_file(CopyFileKind::FreshBase)?);
        let layers = LayeredDatabaseCopy::default();
        layers.base_file.replace(ReadOnlyFile::on_disk(Rc::clone(&base)));
        Ok(Rc::new(Self {
            layers,
            supervisor_client: supervisor_client.clone(),
            unsealed_file: RefCell::new(Some((CopyFileKind::FreshBase, base))),
            pages_written: RefCell::default(),
            content_digest: Cell::default(),
            log: PageLog::default(),
        }))
    }

    /// This draft as the file that a SQLite connection writes.
    pub fn for_sqlite(self: &Rc<Self>) -> Rc<dyn WritableFile> {
        Rc::clone(self) as Rc<dyn WritableFile>
    }

    /// Completes the present run's file, so that the supervisor can seal it. Returns a digest that
    /// changes whenever the copy's bytes do.
    pub fn finish(&self) -> Result<u64> {
        let unsealed_file = self.unsealed_file.take();
        let Some((layer, file)) = unsealed_file else { return Ok(self.content_digest.get()) };
        let page_count = self.length() / COPY_PAGE_BYTES as u64;
        if layer == CopyFileKind::ChangedPages {
            self.add_to_digest(self.pages_written.take())?;
        } else {
            self.add_to_digest(0..page_count as u32)?;
        }
        let changed_pages = self.layers.changed_page_places.borrow().len() as u64;
        if changed_pages
            > (page_count / BASE_PAGES_PER_CHANGED_PAGE)
                .clamp(MIN_PAGES_TO_FOLD, MAX_UNFOLDED_PAGES)
        {
            self.fold_changes_into_new_base()?;
        } else if layer == CopyFileKind::ChangedPages {
            self.write_page_list(&file, page_count as u32)?;
        }
        Ok(self.content_digest.get())
    }

    /// The file that the present run writes. The first write of a later run starts a new changes file,
    /// with the pages of the last one.
    fn file_to_write(&self) -> Result<(CopyFileKind, Rc<File>)> {
        if let Some(unsealed_file) = self.unsealed_file.borrow().clone() {
            return Ok(unsealed_file);
        }
        let file = Rc::new(self.supervisor_client.create_copy_file(CopyFileKind::ChangedPages)?);
        let changed_bytes = self.layers.changed_page_places.borrow().len() * COPY_PAGE_BYTES;
        copy_bytes(&self.layers.changed_pages_file.borrow(), changed_bytes, &file)?;
        self.layers.changed_pages_file.replace(ReadOnlyFile::on_disk(Rc::clone(&file)));
        self.unsealed_file.replace(Some((CopyFileKind::ChangedPages, Rc::clone(&file))));
        Ok((CopyFileKind::ChangedPages, file))
    }

    fn add_to_digest(&self, page_indexes: impl IntoIterator<Item = u32>) -> io::Result<()> {
        let mut hasher = DefaultHasher::new();
        let mut page = [0; COPY_PAGE_BYTES];
        hasher.write_u64(self.content_digest.get());
        for index in page_indexes {
            self.layers.read_some(&mut page, offset_of_page(index))?;
            hasher.write_u32(index);
            hasher.write(&page);
        }
        self.content_digest.set(hasher.finish());
        Ok(())
    }

    /// Ends a changes file with the index of each of its pages, and then the copy's length in pages.
    fn write_page_list(&self, changes_file: &File, page_count: u32) -> io::Result<()> {
        let places = self.layers.changed_page_places.borrow();
        let mut numbers = vec![0; places.len()];
        for (&index, &place) in places.iter() {
            numbers[place as usize] = index;
        }
        numbers.push(page_count);
        let bytes: Vec<u8> = numbers.into_iter().flat_map(u32::to_ne_bytes).collect();
        changes_file.write_all_at(&bytes, offset_of_page(places.len() as u32))
    }

    /// Writes a new base with the changed pages in it, and leaves the copy without a changes file.
    fn fold_changes_into_new_base(&self) -> Result<()> {
        let base = self.supervisor_client.create_copy_file(CopyFileKind::MergedBase)?;
        copy_bytes(&self.layers.base_file.borrow(), self.length() as usize, &base)?;
        let mut page = [0; COPY_PAGE_BYTES];
        for (index, place) in self.layers.changed_page_places.take() {
            self.layers.changed_pages_file.borrow().read(&mut page, offset_of_page(place))?;
            base.write_all_at(&page, offset_of_page(index))?;
        }
        self.layers.base_file.replace(ReadOnlyFile::on_disk(base));
        self.layers.changed_pages_file.replace(ReadOnlyFile::ABSENT);
        Ok(())
    }
}

impl WritableFile for Draft {
    fn length(&self) -> u64 {
        self.layers.length()
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.log.note_read((offset / COPY_PAGE_BYTES as u64) as u32 + 1);
        self.layers.read_some(buffer, offset)
    }

    fn write(&self, page: &[u8], offset: u64) -> Result<()> {
        let index = (offset / COPY_PAGE_BYTES as u64) as u32;
        let (layer, file) = self.file_to_write()?;
        let mut place_in_file = index;
        if layer == CopyFileKind::ChangedPages {
            let mut places = self.layers.changed_page_places.borrow_mut();
            let next_place = places.len() as u32;
            place_in_file = *places.entry(index).or_insert(next_place);
            self.pages_written.borrow_mut().insert(index);
        }
        file.write_all_at(page, offset_of_page(place_in_file))?;
        self.layers.database_length_bytes.set(self.length().max(offset + page.len() as u64));
        self.log.note_change(index + 1);
        Ok(())
    }
}

/// The byte offset in a file of the page at `index`, counted from 0.
fn offset_of_page(index: u32) -> u64 {
    u64::from(index) * COPY_PAGE_BYTES as u64
}

/// Copies the first `length` bytes of one file to another, with zeros for any that the first lacks.
fn copy_bytes(from: &ReadOnlyFile, length: usize, to: &File) -> io::Result<()> {
    let mut buffer = vec![0; length.min(COPY_BUFFER_BYTES)];
    for offset in (0..length).step_by(COPY_BUFFER_BYTES) {
        let part = &mut buffer[..(length - offset).min(COPY_BUFFER_BYTES)];
        let bytes_read = from.read(part, offset as u64)?;
        part[bytes_read..].fill(0);
        to.write_all_at(part, offset as u64)?;
    }
    Ok(())
}
