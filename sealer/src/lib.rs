//! The sealer: the process that writes the copy.

mod copy;
mod pages;
mod process;

pub use copy::Sealer;
pub use process::{Complaint, SealerConfig, seal};
