//! The database as the agent sees it, and the real data behind that.

mod opening;
mod reads;
mod real_data;
mod statements;
mod steps;
mod view;

pub use real_data::RealData;
pub use view::AgentView;
