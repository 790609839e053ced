//! Writes what the plan shows into an empty database. Nothing is copied and then deleted, and every
//! `CREATE` statement is written anew, since the stored ones can name what is withheld.

mod copying;
mod definition;
pub(crate) mod manifest;
mod sealer;

pub use copying::{Setbacks, write_copy};
pub use sealer::make_copy;
