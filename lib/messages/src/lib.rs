//! The messages between a front and its workers, and the JSON of the tools' replies.
//!
//! **Does:** defines what a front may ask of a worker (`call`), what a worker may answer
//! (`replies`, `streaming`, and for reviewers `findings`, `review` and `comparison`), and the error
//! that a call ends with (`failure`). It also holds the rules for text that both sides apply alike
//! (`json`, `csv`), and passes on the console crate's `invisible`.
//!
//! **Runs in:** the front, the workers and the sealer, which are all confined.
//!
//! **Must not know:** SQLite, the policy file, or any file or descriptor. The crate holds only data
//! types and functions on text, so that the front can use it without depending on a database
//! engine.
#![forbid(unsafe_code)]

pub mod call;
pub mod comparison;
pub mod csv;
pub mod failure;
pub mod findings;
pub mod json;
pub mod replies;
pub mod review;
pub mod streaming;

pub use shop_sql_console::invisible;
