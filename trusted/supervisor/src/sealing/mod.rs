//! The supervisor's side of sealed hiding: it has a sealer write a copy of the visible data, seals
//! that copy, and decides whether a copy is current enough for a worker's call.
//!
//! # Terms
//!
//! - A **copy** is a database in memory that holds only what the policy shows. It consists of a
//!   **base** file, and perhaps a file of **changes**, with the pages that differ from the base.
//! - To **seal** a file is to have the kernel forbid every later change to it.
//! - The **sealer** is the confined process that reads one database and writes its copy. It stays
//!   alive between runs, so that it can write only what has changed.
//! - A **run** is one attempt by the sealer to bring the copy up to date. Its **outcome** is a copy
//!   or a fault. A **background run** is one that neither a call nor the launch has asked for.
//! - A **run number**, or generation, counts a database's runs from 1.
//! - A **version** is the sizes, change times and commit counters of the database's files. If two
//!   versions are equal, the database held the same data. Just after a write it has no version.
//!
//! # The states
//!
//! | State | The supervisor leaves it when |
//! |---|---|
//! | No run has started | The server starts, for the main database, or else a worker first asks |
//! | A run is in progress | The sealer reports its outcome, or a second sealer dies in this run |
//! | The last run gave a copy | A worker needs a later run, or a background run is due |
//! | The last run gave a fault | A worker needs a later run, and any back-off has passed; or a background run is due |
//!
//! The **back-off** is a pause that doubles with each failed run in a row, up to five seconds.
//!
//! # When a copy is current
//!
//! A worker asks for a copy when a call arrives. The supervisor picks the earliest run that will
//! do:
//!
//! 1. The last finished run, if the database was known to match its copy less than
//!    `sealed.max_age_ms` ago, or still has the version that it had when that run started.
//! 2. Otherwise the run in progress, if it started less than `sealed.max_age_ms` ago, or the
//!    database still has the version that it had then.
//! 3. Otherwise the next run, which starts after the call arrived, and so needs no test.
//!
//! If the policy's rules read the clock, a run also stops counting once it is older than both
//! `sealed.max_age_ms` and one second. A failed run counts under 1 only while the database keeps
//! its version and the back-off lasts. A copy that was too large stays so until the version
//! changes.
//!
//! # Background runs
//!
//! A copy is **warm** if it is costly to make, and a call has asked for it in the last five minutes.
//! The supervisor looks at a warm copy's database once a second, and starts a background run if the
//! version is not the one at which the last run started. It does not look while `sealed.max_age_ms`
//! still lets the copy be served, or while the sealer rests after a background run.
//!
//! The copy of a background run is judged by the three rules above, like any other. Its fault is
//! forgotten, since a foreground run waits longer and may lock the database. So a worker that has
//! waited for a failed background run starts the next run.
//!
//! # What always holds
//!
//! 1. A worker gets a file only after it has been sealed.
//! 2. A run's version is taken before the sealer reads anything, so the copy is at least that new.
//! 3. A database has at most one run in progress.
//! 4. The supervisor remembers no request. A worker that must wait is told a run number, and asks
//!    again with it. A worker that names a later run than any worker was told is killed.
//! 5. A new sealer's first run may lock the database, so a background run never forks a sealer.
//!
//! # An example
//!
//! Run 3 gave a copy, and the database's owner then commits. A worker asks for a copy. The version
//! differs from run 3's, so the supervisor starts run 4 and tells the worker to wait for 4. The
//! owner commits again, and a second worker asks: run 4's version is out of date too, so that
//! worker must wait for 5. When run 4 has ended, the first worker asks again and gets its copy,
//! which has every commit from before its call. The second worker's next request starts run 5.

mod background;
mod copy_file;
mod manager;
mod runs;
mod sealer;
mod version;

pub use copy_file::{create_empty_copy_file, seal_copy_file};
pub use manager::{CopyOutcome, SealedCopyManager};
pub use version::DatabaseFilesVersion;
