//! The trusted part of the team service: the team file, who gets what under it, and the monitor.
//!
//! The monitor reads no byte of a caller's, except to hash a token. It starts every other process by a fresh `exec`,
//! so that none inherits a credential or another role's policy. A launched server runs none of this.
#![forbid(unsafe_code)]

mod accounts;
mod callers;
mod child;
mod exposure;
mod file;
pub mod messages;
mod monitor;
mod role;
mod team;

pub use callers::{Entry, Matcher, Source, TokenHash, hash_of};
pub use child::{CHILD_FLAG, Summons};
pub use monitor::serve;
pub use team::Team;
