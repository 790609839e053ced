//! The SQLite connection: opening it, guarding it, and reading its schema.

mod authorizer;
pub mod catalog;
mod hints;
mod library;
mod prepare;
mod session;
pub mod structure;

pub use library::initialize;
pub use session::Session;
#[cfg(test)]
pub(crate) use session::tests::session as session_for_tests;
