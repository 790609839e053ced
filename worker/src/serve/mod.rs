//! The lives of a worker and of a sealer, and the way from a request to its databases and its tool.

mod databases;
mod dispatch;
mod every_database;
mod joins;
mod key;
mod last_words;
mod memory;
mod other_databases;
mod reviewing;
mod routing;
mod sealer;
mod worker;

pub use memory::ReportingAllocator;
pub use sealer::{Complaint, seal};
pub use worker::{Channels, run};
