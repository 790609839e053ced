//! A temporary file on the heap. The memory limit counts it, nothing reaches a disk, and SQLite's
//! merge sorter still works, which `temp_store=MEMORY` would turn off.

use std::ops::Range;

use lz4_flex::block;

/// The size of the chunks in which a temporary file is stored. SQLite's sorter reads and writes
/// that much at a time.
const CHUNK_BYTES: usize = 4096;

/// One of SQLite's temporary files, kept in memory.
pub struct TempFile {
    /// The file's chunks. One of full length is plain, a shorter one is compressed, and an empty
    /// one is all zeros.
    chunks: Vec<Box<[u8]>>,
    length_bytes: usize,
    /// The offset from which chunks are compressed. Sorted rows shrink well, so a sort can be
    /// larger than the memory limit, while a small sort pays nothing.
    compress_from: usize,
}

impl TempFile {
    /// Creates an empty file, whose bytes past the offset `compress_from` will be compressed.
    pub fn new(compress_from: usize) -> Self {
        Self { chunks: Vec::new(), length_bytes: 0, compress_from }
    }

    /// The file's length in bytes.
    pub fn length(&self) -> usize {
        self.length_bytes
    }

    /// Fills `buffer` from `offset`, and returns how many bytes there were before the file's end.
    pub fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let length = buffer.len().min(self.length_bytes.saturating_sub(offset));
        for (chunk, inside, outside) in chunk_spans(offset, length) {
            match self.chunks[chunk].len() {
                CHUNK_BYTES => buffer[outside].copy_from_slice(&self.chunks[chunk][inside]),
                _ => buffer[outside].copy_from_slice(&self.load_chunk(chunk)[inside]),
            }
        }
        length
    }

    /// Writes bytes at `offset`, and makes the file longer if need be.
    pub fn write(&mut self, bytes: &[u8], offset: usize) {
        self.resize(self.length_bytes.max(offset + bytes.len()));
        for (chunk, inside, outside) in chunk_spans(offset, bytes.len()) {
            match bytes[outside.clone()].try_into() {
                Ok(whole) => self.store_chunk(chunk, whole),
                Err(_) => {
                    self.edit_chunk(chunk, |plain| plain[inside].copy_from_slice(&bytes[outside]))
                }
            }
        }
    }

    /// Cuts the file to `length` bytes, or extends it with zeros.
    pub fn resize(&mut self, length: usize) {
        self.chunks.resize_with(length.div_ceil(CHUNK_BYTES), Box::default);
        if length < self.length_bytes && !length.is_multiple_of(CHUNK_BYTES) {
            self.edit_chunk(length / CHUNK_BYTES, |plain| plain[length % CHUNK_BYTES..].fill(0));
        }
        self.length_bytes = length;
    }

    fn edit_chunk(&mut self, chunk: usize, change: impl FnOnce(&mut [u8])) {
        let mut plain = self.load_chunk(chunk);
        change(&mut plain);
        self.store_chunk(chunk, &plain);
    }

    fn load_chunk(&self, chunk: usize) -> [u8; CHUNK_BYTES] {
        let (stored, mut plain) = (&self.chunks[chunk], [0; CHUNK_BYTES]);
        match stored.len() {
            0 => {}
            CHUNK_BYTES => plain.copy_from_slice(stored),
            _ => drop(
                block::decompress_into(stored, &mut plain).expect("`store_chunk` compressed it"),
            ),
        }
        plain
    }

    fn store_chunk(&mut self, chunk: usize, plain: &[u8; CHUNK_BYTES]) {
        let is_past_threshold = chunk * CHUNK_BYTES >= self.compress_from;
        let packed = is_past_threshold
            .then(|| block::compress(plain))
            .filter(|packed| packed.len() < CHUNK_BYTES);
        self.chunks[chunk] = packed.as_deref().unwrap_or(plain).into();
    }
}

/// For each chunk that a range of bytes touches: the chunk's index, and where their common part
/// lies in the chunk and in the range.
fn chunk_spans(
    offset: usize,
    length: usize,
) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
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
        let (mut file, mut model) = (TempFile::new(2 * CHUNK_BYTES), Vec::new());
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..=255 {
            let (offset, length) =
                (random.usize(..4 * CHUNK_BYTES), random.usize(1..2 * CHUNK_BYTES));
            if round % 5 == 0 {
                file.resize(offset);
                model.resize(offset, 0);
            } else {
                // Every other write does not compress.
                let bytes: Vec<u8> = (0..length)
                    .map(|_| if round % 2 == 0 { round } else { random.u8(..) })
                    .collect();
                file.write(&bytes, offset);
                model.resize(model.len().max(offset + length), 0);
                model[offset..offset + length].copy_from_slice(&bytes);
            }
            let mut all = vec![0xee; model.len() + 9];
            assert_eq!(file.read(&mut all, 0), model.len());
            assert!(all.starts_with(&model));
        }
    }
}
