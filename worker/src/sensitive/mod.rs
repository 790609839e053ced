//! Recognises secrets and personal data. It is a net, not a proof.

mod column;
mod escapes;
mod names;
mod redaction;
mod values;

pub use column::Evidence;
pub use names::{suggested_by_name, words};
pub use redaction::redact;
