//! The supervisor: the process that a host launches. Start at `launch.rs`, and then
//! `provisions.rs`.
//!
//! **Does:** reads the configuration, confines itself, and starts the front, the workers and the
//! sealers. It is the only one of them that can open a file or start a process. It opens the
//! database's files read-only for its children, and seals the copies that a sealer writes. If
//! exports are on, it creates their files.
//!
//! **Runs in:** the launched process, first unconfined and then under the supervisor's profile. The
//! team service runs several supervisors. `verify` runs unconfined, and confines its own children.
//!
//! **Must not know:** MCP, SQL, or what a database's pages mean. `main` hands it the code of its
//! children. It is trusted, so it is kept small.
//!
//! # What the supervisor reads
//!
//! Every child is a fork of the supervisor, and inherits whatever it has read.
//!
//! Before it is confined, it reads the command line, the environment, the policy file and the
//! metadata of the configured files. If no database is configured, and the default `shop.db` is as
//! long as the built-in sample, it also reads that whole file to compare the two.
//!
//! Once it is confined, Landlock lets it open files only under the databases' folders, and only for
//! reading. With exports it may also create files under the export folder (`exports.rs`). This is
//! all that it then reads:
//!
//! | Source | What is read | Where |
//! |---|---|---|
//! | Its children | The fixed requests of `shop_sql_ipc::supervision` | `child.rs` |
//! | The team's monitor | A channel to each new front. The message's bytes are ignored | `serving.rs` |
//! | The kernel | Signals, its children's exit statuses, and the count of its own threads | `serving.rs`, the sandbox crate |
//! | A database's files, its folder and its `.lock` folder | Their metadata | `database.rs` |
//! | A database's main file, under sealed hiding | Bytes 19 and 24 to 35 of the header, and whether another program has a lock | `sealing/version.rs` |
//! | A database's `-shm` file, under sealed hiding | Bytes 8 to 19 of the header | `sealing/version.rs` |
//! | The files of a sealed copy | Their sizes | `sealing/` |
//! | The audit log | Its size and its last byte | `audit_file.rs` |
//!
//! The bytes that it reads from files are only compared, and never used as a length or an offset.
//! It opens the keys for its children, and never reads one.

mod audit_file;
mod child;
mod children;
mod database;
mod error;
mod exports;
mod file_requests;
mod front;
mod keys;
mod launch;
mod paths;
mod provisions;
mod sealing;
mod serving;
mod setup;
pub mod verify;

pub use audit_file::{
    audit_log_ends_midline, open_audit_log, open_audit_log_to_read, open_stdout_as_audit_log,
};
pub use children::{
    ChildMainFunctions, FrontDescriptors, FrontMain, SealerDescriptors, WorkerDescriptors,
};
pub use error::StartError;
pub use keys::open_key_file;
pub use launch::{launch_supervisor, launch_team_supervisor};
pub use paths::{absolute_path, path_identities, resolve_symlinks};
pub use provisions::LaunchPurpose;
pub use sealing::DatabaseFilesVersion;
pub use setup::{PathValues, SetupFlags, SupervisorSetup};
