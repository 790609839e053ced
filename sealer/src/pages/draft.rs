//! The copy as its sealer writes it. Sealed files never change, so after the first run every write goes to a new
//! file of changes.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    fs::File,
    hash::{DefaultHasher, Hasher},
    io,
    ops::RangeInclusive,
    os::unix::fs::FileExt,
    rc::Rc,
};

use shop_sql_ipc::supervision::Layer;
use shop_sql_sqlite::{
    error::Result,
    storage::{Broker, Contents, Layers, PAGE_BYTES, Pages, WritableFile},
};

use super::page_log::PageLog;

/// Changes are folded into the base once they are this small a part of it. Old and new changes exist side by side.
const FOLDED_SHARE: u64 = 16;
const FOLDED_PAGES: RangeInclusive<u64> = 32..=16_384;

pub struct Draft {
    layers: Layers,
    broker: Broker,
    /// The file that is not sealed yet.
    open: RefCell<Option<(Layer, Rc<File>)>>,
    /// The pages that have been written to the open file of changes, by their numbers from 0.
    written: RefCell<BTreeSet<u32>>,
    digest: Cell<u64>,
    pub log: PageLog,
}

impl Draft {
    pub fn empty(broker: &Broker) -> Result<Rc<Self>> {
        let (layers, base) = (Layers::default(), Rc::new(broker.empty_file(Layer::FreshBase)?));
        layers.base.replace(Contents::on_disk(Rc::clone(&base)));
        let (written, digest, log) = Default::default();
        Ok(Rc::new(Self {
            layers,
            broker: broker.clone(),
            open: Some((Layer::FreshBase, base)).into(),
            written,
            digest,
            log,
        }))
    }

    fn open_file(&self) -> Result<(Layer, Rc<File>)> {
        if let Some(open) = self.open.borrow().clone() {
            return Ok(open);
        }
        let file = Rc::new(self.broker.empty_file(Layer::Changes)?);
        copy(&self.layers.changes.borrow(), self.layers.places.borrow().len() * PAGE_BYTES, &file)?;
        self.layers.changes.replace(Contents::on_disk(Rc::clone(&file)));
        Ok(self.open.borrow_mut().insert((Layer::Changes, file)).clone())
    }

    /// Ends the open file, for the supervisor to seal. Returns a digest that changes whenever the copy does.
    pub fn finish(&self) -> Result<u64> {
        let Some((layer, file)) = self.open.take() else { return Ok(self.digest.get()) };
        let pages = self.length() / PAGE_BYTES as u64;
        let (mut hasher, mut page) = (DefaultHasher::new(), [0; PAGE_BYTES]);
        hasher.write_u64(self.digest.get());
        let written = if layer == Layer::Changes {
            Vec::from_iter(self.written.take())
        } else {
            (0..pages as u32).collect()
        };
        for number in written {
            self.layers.read_some(&mut page, u64::from(number) * PAGE_BYTES as u64)?;
            hasher.write_u32(number);
            hasher.write(&page);
        }
        self.digest.set(hasher.finish());
        let mut places: Vec<(u32, u32)> =
            self.layers.places.borrow().iter().map(|(&number, &place)| (place, number)).collect();
        if places.len() as u64
            > (pages / FOLDED_SHARE).clamp(*FOLDED_PAGES.start(), *FOLDED_PAGES.end())
        {
            self.fold()?;
        } else if layer == Layer::Changes {
            places.sort_unstable();
            let numbers = places.iter().map(|&(_, number)| number).chain([pages as u32]);
            let numbers: Vec<u8> = numbers.flat_map(u32::to_ne_bytes).collect();
            file.write_all_at(&numbers, (places.len() * PAGE_BYTES) as u64)?;
        }
        Ok(self.digest.get())
    }

    fn fold(&self) -> Result<()> {
        let base = self.broker.empty_file(Layer::FoldedBase)?;
        copy(&self.layers.base.borrow(), self.length() as usize, &base)?;
        let mut page = [0; PAGE_BYTES];
        for (number, place) in self.layers.places.take() {
            self.layers.changes.borrow().read(&mut page, u64::from(place) * PAGE_BYTES as u64)?;
            base.write_all_at(&page, u64::from(number) * PAGE_BYTES as u64)?;
        }
        self.layers.base.replace(Contents::on_disk(base));
        self.layers.changes.replace(Contents::ABSENT);
        Ok(())
    }
}

/// Bytes past the end of `from` are zeros.
fn copy(from: &Contents, length: usize, to: &File) -> io::Result<()> {
    let mut buffer = vec![0; length.min(256 << 10)];
    for offset in (0..length).step_by(buffer.len().max(1)) {
        let part = &mut buffer[..(length - offset).min(256 << 10)];
        let read = from.read(part, offset as u64)?;
        part[read..].fill(0);
        to.write_all_at(part, offset as u64)?;
    }
    Ok(())
}

impl WritableFile for Draft {
    fn length(&self) -> u64 {
        self.layers.length()
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.log.note_read((offset / PAGE_BYTES as u64) as u32 + 1);
        self.layers.read_some(buffer, offset)
    }

    fn write(&self, page: &[u8], offset: u64) -> Result<()> {
        let number = (offset / PAGE_BYTES as u64) as u32;
        let (layer, file) = self.open_file()?;
        let mut place = number;
        if layer == Layer::Changes {
            let mut places = self.layers.places.borrow_mut();
            let next = places.len() as u32;
            place = *places.entry(number).or_insert(next);
            self.written.borrow_mut().insert(number);
        }
        file.write_all_at(page, u64::from(place) * PAGE_BYTES as u64)?;
        self.layers.length.set(self.length().max(offset + page.len() as u64));
        self.log.note_change(number + 1);
        Ok(())
    }
}
