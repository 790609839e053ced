//! Whether the policy fits the database. A typo or a migration must not expose anything.

mod check;
mod guesses;

pub use check::check;
