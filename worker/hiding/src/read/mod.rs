//! Gives each call a current and consistent state of a database.

mod copies;
mod reader;
mod reading;
mod resuming;
mod several;
mod source;

pub use reader::{Reader, lock_patience};
pub use reading::Reading;
pub use several::read_together;
pub use source::Source;
