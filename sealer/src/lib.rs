//! The sealer of shop-sql-mcp.
//!
//! **Does:** copies what a policy shows of a database into a file in memory, and keeps that copy up
//! to date. The supervisor has the kernel seal the file against changes, and workers get only that
//! file. So secrecy under sealed hiding rests on this crate putting the right rows into the copy.
//!
//! **Runs in:** the sealer, a confined process that reads the real database and has no channel to
//! the front.
//!
//! **Must not know:** the agent's SQL, the tools, or live hiding. It runs only SQL that is made from
//! the policy and the database's schema.
//!
//! Start at `copy`, which explains how the copy is made and updated. `pages` tells which pages have
//! been read and which have changed, and `process` is the process's main loop.
#![forbid(unsafe_code)]

mod copy;
mod pages;
mod process;

pub use copy::Sealer;
pub use process::{OperatorNotice, SealerConfig, run_sealer};
