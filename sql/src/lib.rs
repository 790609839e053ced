//! SQL as text, before SQLite sees it. Runs in the front, and again in the worker, which does not
//! trust the front. There is no parser here: SQLite alone decides what is a valid query.
#![forbid(unsafe_code)]

pub mod admission;
pub mod dialect;
pub mod names;
pub mod pragma;
pub mod sources;
pub mod stored;
pub mod token;
