//! Reading SQL: which statements are admitted, how a query is built, and what each name in it refers to.
//!
//! It runs only in confined processes, and needs no connection. SQLite alone decides what is a valid query, so
//! admission, the hints for invalid SQL and the scanners of stored `CREATE` statements go by tokens.
//! Whatever asks what valid SQL means goes by a `Tree`.

#![forbid(unsafe_code)]

pub mod admission;
pub mod create;
pub mod dialect;
pub mod functions;
pub mod names;
pub mod pragma;
mod print;
mod resolve;
mod tables;
pub mod token;
pub mod tree;
mod uses;

pub use print::Printer;
pub use resolve::{Relation, Schema, Step, Unreadable, no_schema, read, read_trigger};
pub use tables::{all_names, places_of_database, tables_in, without_main};
pub use uses::Use;
