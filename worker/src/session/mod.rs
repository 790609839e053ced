//! The database as the agent sees it. Tools get a `Session`, and never the connection inside it.

mod agent;
mod describe;
mod fit;
mod hints;
mod live;
mod opening;
mod prepare;
mod reader;
mod review;
mod steps;

pub use agent::{Session, Table};
pub use reader::{Reader, Reading};
