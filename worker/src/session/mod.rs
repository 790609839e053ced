//! The database as the agent sees it. Tools get a `Session`, and never the connection inside it.

mod agent;
mod copies;
mod describe;
mod findings;
mod fit;
mod hints;
mod kept;
mod live;
mod manifest;
mod missing;
mod opening;
mod passing;
mod prepare;
mod reader;
mod reads;
mod review;
mod samples;
mod sealing;
mod shape;
mod steps;

pub use agent::{Session, Table};
pub use opening::Opener;
pub use passing::Passing;
pub use reader::{Reader, Reading, lock_patience};
pub use samples::all_rows_of;
pub use sealing::{Setbacks, write_copy};
