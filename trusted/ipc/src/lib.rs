//! The frames and the messages that trusted code reads and writes.
//!
//! **Does:** defines how a message travels between two processes (`frame`), and every message
//! between the supervisor and its children (`supervision`) and between the team's processes
//! (`team`). It also holds the few plain types that trusted and confined code share, such as the
//! tools' names and the report of `verify`.
//!
//! **Runs in:** every process, the supervisor and the team's monitor included.
//!
//! **Must not know:** SQL, MCP, the policy, or any event loop. The messages between a front and a
//! worker are in `lib/messages`, because no trusted process reads them.
#![forbid(unsafe_code)]

pub mod argument;
pub mod frame;
pub mod memory_limit;
pub mod problem;
pub mod supervision;
pub mod team;
pub mod tool;
pub mod verification;
