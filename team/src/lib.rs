//! The team service's confined processes.

pub mod checker;
pub mod clerk;
pub mod connect;
mod forwarded;
pub mod front;
pub mod http;
mod link;
