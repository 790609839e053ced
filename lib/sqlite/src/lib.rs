//! Runs SQLite on a database's files, which it can only read.
//!
//! **Does:** Shows SQLite one committed state of the files (`storage`), opens a connection that
//! refuses every write (`connection`), reads the schema, even one that another program's extensions
//! wrote (`catalog`), adds SQL functions (`functions`), and classifies what goes wrong (`error`).
//!
//! **Runs in:** The worker and the sealer, which are both confined.
//!
//! **Must not know:** What a policy shows or hides, the tools, MCP, or how to open a file by its
//! path. The files come from the supervisor as read-only descriptors.
//!
//! Each module uses only those before it in this list: `system`, `random`, `reserved`, `error`,
//! `allowance`, `storage`, `functions`, `connection`, `catalog`, `sampling`.

pub mod allowance;
pub mod catalog;
pub mod connection;
pub mod error;
pub mod functions;
pub mod random;
pub mod reserved;
pub mod sampling;
pub mod storage;
pub mod system;
