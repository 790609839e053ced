//! What the file holds, whatever the policy says.

mod objects;
mod structure;

pub use objects::{Catalog, Kind, Object, shadow_suffixes};
pub use structure::{Column, IndexOrigin, StoredIndex, primary_key};
