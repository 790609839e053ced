//! Recognises secrets and personal data. It is a net, not a proof.

mod column;
pub mod names;
mod words;

pub use column::{About, Evidence};
