//! Gives each call the database as the agent sees it.

mod agent;
mod read;

pub use agent::{AgentView, RealData};
pub use read::{Errand, Reader, Reading, read_together};
