//! The lives of a worker and of a sealer, and the way from a request to its databases and its tool.

mod databases;
mod dispatch;
mod every_database;
mod joins;
mod other_databases;
mod reviewing;
mod routing;
mod worker;

pub use worker::{Channels, run};
