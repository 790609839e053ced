//! What the file holds, whatever the policy says.

mod foreign;
mod fork_types;
mod generated;
mod objects;
mod opening;
mod statements;
mod structure;

pub use generated::failing_expression;
pub use objects::{Catalog, Kind, Object, shadow_suffixes};
pub use opening::Placement;
pub use statements::stand_in_for;
pub use structure::{
    Affinity, Column, IndexColumn, IndexOrigin, StoredIndex, has_real_affinity, is_built_in,
    primary_key, rowid_name,
};
