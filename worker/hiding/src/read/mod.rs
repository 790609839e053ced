//! Gives each call a current and consistent state of a database.

mod copies;
mod reader;
mod reading;
mod resuming;
mod several;

pub use reader::Reader;
pub use reading::Reading;
pub use several::read_together;
