//! The database as the agent sees it. Tools get a `Session`, and never the connection inside it.

mod agent;
mod copies;
mod describe;
mod findings;
mod fit;
mod guesses;
mod hints;
mod kept;
mod live;
mod manifest;
mod missing;
mod opening;
mod passing;
mod prepare;
mod reader;
mod reading;
mod reads;
mod review;
mod samples;
mod sealing;
mod shape;
mod steps;
mod together;

pub use agent::{Session, Table};
pub use opening::Opener;
pub use passing::Passing;
pub use reader::{Reader, lock_patience};
pub use reading::Reading;
pub use samples::all_rows_of;
pub use sealing::{Setbacks, write_copy};
pub use together::read_together;
