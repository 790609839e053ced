//! Recognises secrets and personal data. It is a net, not a proof.

mod values;

pub use values::redact;
