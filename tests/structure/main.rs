//! The shape of the source: what the trusted crates depend on, and that imports run one way.

mod dependencies;
mod docs;
mod imports;
mod workspace;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
