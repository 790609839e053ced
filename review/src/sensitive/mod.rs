//! Recognises secrets and personal data. It is a net, not a proof.

mod column;
mod names;

pub use column::Evidence;
pub use names::suggested_by_name;
