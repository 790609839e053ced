//! What the agent is told besides its rows. All of it is worked out from an `AgentView`.

mod diagnosis;
pub mod hints;
mod likely_joins;
pub mod missing;
pub mod null_dates;
pub mod samples;
mod stored_as;
pub mod traps;

pub use diagnosis::{diagnose, prepare};
pub use likely_joins::Parents;
