//! What the agent is told besides its rows. All of it is worked out from an `AgentView`.

pub mod checks;
mod diagnosis;
pub mod hints;
pub mod known;
pub mod likely_joins;
pub mod missing;
pub mod samples;
mod stored_as;

pub use diagnosis::{diagnose, prepare};
