//! The database as the agent sees it (`AgentVisibleDatabase`), and the real tables behind that (`RealData`).

mod added_views;
mod opening;
mod query_plan;
mod real_data;
mod reviewer_views;
mod statements;
mod tables_read;
mod view;

pub(crate) use opening::{Audience, FileSetup};
pub use real_data::RealData;
pub use view::AgentVisibleDatabase;
