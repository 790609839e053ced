//! A temporary file on the heap. The memory limit counts it, nothing reaches a disk, and SQLite's
//! merge sorter still works, which `temp_store=MEMORY` would turn off.

use std::ops::Range;

const CHUNK_BYTES: usize = 64 << 10;

/// Chunks, so that growing never copies or doubles what is there.
#[derive(Default)]
pub struct TempFile {
    chunks: Vec<Box<[u8]>>,
    length: usize,
}

impl TempFile {
    pub fn length(&self) -> usize {
        self.length
    }

    /// Returns how many bytes there were to read.
    pub fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let length = buffer.len().min(self.length.saturating_sub(offset));
        for (chunk, inside, outside) in spans(offset, length) {
            buffer[outside].copy_from_slice(&self.chunks[chunk][inside]);
        }
        length
    }

    pub fn write(&mut self, bytes: &[u8], offset: usize) {
        self.resize(self.length.max(offset + bytes.len()));
        for (chunk, inside, outside) in spans(offset, bytes.len()) {
            self.chunks[chunk][inside].copy_from_slice(&bytes[outside]);
        }
    }

    pub fn resize(&mut self, length: usize) {
        self.chunks.resize_with(length.div_ceil(CHUNK_BYTES), || vec![0; CHUNK_BYTES].into());
        if length < self.length
            && let Some(last) = self.chunks.get_mut(length / CHUNK_BYTES)
        {
            last[length % CHUNK_BYTES..].fill(0);
        }
        self.length = length;
    }
}

/// Each chunk that a range touches, with the part's place in the chunk and in the range.
fn spans(offset: usize, length: usize) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (chunk, start) = ((offset + done) / CHUNK_BYTES, (offset + done) % CHUNK_BYTES);
        let part = (CHUNK_BYTES - start).min(length - done);
        done += part;
        (part > 0).then_some((chunk, start..start + part, done - part..done))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behaves_like_one_growing_buffer() {
        let (mut file, mut model) = (TempFile::default(), Vec::new());
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..300 {
            let (offset, length) = (random.usize(..4 * CHUNK_BYTES), random.usize(1..2 * CHUNK_BYTES));
            if round % 5 == 0 {
                file.resize(offset);
                model.resize(offset, 0);
            } else {
                file.write(&vec![round as u8; length], offset);
                model.resize(model.len().max(offset + length), 0);
                model[offset..offset + length].fill(round as u8);
            }
            let mut all = vec![0xee; model.len() + 9];
            assert_eq!(file.read(&mut all, 0), model.len());
            assert!(all.starts_with(&model));
        }
    }
}
