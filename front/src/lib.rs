//! The front: the process that talks to a host or a person.

pub mod audit;
pub mod calls;
pub mod mcp;
pub mod output;
pub mod policy_text;
pub mod reports;
pub mod session;
pub mod start;
pub mod stream;
pub mod supervisor_link;
pub mod terminal;
pub mod tools;

pub use reports::Judged;
