//! What a worker and a sealer do alike as processes.
//!
//! **Does:** reads the secret key of the SQL function `pseudonym()`, provides the allocator, and
//! reports why the process ends if it runs out of memory or makes a forbidden system call.
//!
//! **Runs in:** the worker and the sealer. The allocator is installed in every process of the
//! binary, but elsewhere it only passes each call on to the system's allocator.
//!
//! **Must not know:** SQL, SQLite, or what a policy hides.

pub mod crash_report;
pub mod key;
pub mod memory;
