//! Printing for people: messages on stderr, results on stdout, tables and exit statuses.
//!
//! **Does:** Formats and prints text, and escapes every character that could control a terminal or
//! hide from its reader.
//!
//! **Runs in:** Every process. The crate is under `trusted/` because unconfined code prints with
//! it too: the errors of a failed start, the `team` commands and the team's monitor.
//!
//! **Must not know:** SQL, MCP, policies or any other crate of this workspace. The crate opens no
//! file and has no event loop.
#![forbid(unsafe_code)]

pub mod diagnostics;
pub mod inert;
pub mod invisible;
pub mod printing;
pub mod table;
pub mod text;
