//! What a worker and a sealer do alike as processes.

pub mod key;
pub mod last_words;
pub mod memory;
