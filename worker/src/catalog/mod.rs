//! What the file holds, whatever the policy says.

mod foreign;
mod objects;
mod structure;

pub use foreign::{stand_in_for, without_main};
pub use objects::{Catalog, Kind, Object, parenthesized_list, shadow_suffixes};
pub use structure::{
    Affinity, Column, IndexColumn, IndexOrigin, StoredIndex, is_built_in, is_rowid_name, primary_key,
    rowid_name,
};
