//! A seeded simulation of a database's owner, beside the real sealer and a worker's real reader.
//!
//! The readers run in this process, on a simulated clock with coarse file times. Just before chosen
//! reads, locks and requests of theirs, a real SQLite connection in another process commits, rolls
//! back, checkpoints, migrates, stops halfway through its writes, or is killed. One seed fixes the
//! schema, the policy, the history and those moments. In some seeds every lock that a reader takes
//! is lost, so that only the confirmation of snapshots protects it.
//!
//! These must always hold:
//!
//! 1. A call's rows are the oracle's at one committed state that is no older than the call.
//! 2. A marker that occurs only in withheld data is in no byte of a sealed copy.
//! 3. The owner is never refused a commit, unless `limits.lock_ms` allows that and a call is open.
//! 4. A call succeeds once the owner has come to rest.
//! 5. Between calls the sealer may catch up in the background. Such a run gives a committed state
//!    that is no older than the run, or else a fault that leaves the sealer fit for the next call.
//!
//! ```sh
//! cargo run -p shop-sql-simulation -- FIRST_SEED COUNT
//! ```
//!
//! It stops at the first seed that fails, or else prints totals. With a count of 1, it also prints that
//! seed's schema, policy and history.

mod calls;
mod history;
mod oracle;
mod owner;
mod scheduler;
mod shrinking;
mod supervisor;
mod tables;
mod totals;
mod world;

use std::{env, panic, process::ExitCode};

use crate::totals::Totals;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [word] if word == owner::COMMAND_WORD => owner::serve(),
        [first, count] => match (first.parse(), count.parse()) {
            (Ok(first), Ok(count)) => run_seeds(first, count),
            _ => usage(),
        },
        _ => usage(),
    }
}

fn usage() -> ExitCode {
    eprintln!("usage: shop-sql-simulation FIRST_SEED COUNT");
    ExitCode::from(2)
}

fn run_seeds(first: u64, count: u64) -> ExitCode {
    shop_sql_sqlite::connection::initialize_sqlite(512 << 20, true);
    shrinking::read_zeros_past_the_end();
    let mut totals = Totals::default();
    for seed in first..first + count {
        let Ok(of_seed) = panic::catch_unwind(|| calls::simulate(seed, count == 1)) else {
            println!("seed {seed} failed");
            return ExitCode::FAILURE;
        };
        totals.add(&of_seed);
    }
    println!("{}", serde_json::to_string(&totals).expect("numbers can be written"));
    ExitCode::SUCCESS
}
