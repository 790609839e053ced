//! Whether the policy fits the database. A typo or a migration must not expose anything.

mod check;
mod circles;
mod guesses;
mod idle_comparisons;

pub use check::check;
