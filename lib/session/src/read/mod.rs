//! Gives each call a current and consistent state of a database.

mod copies;
mod reader;
mod reading;
mod several;

pub use reader::{Errand, Reader};
pub use reading::Reading;
pub use several::read_together;
