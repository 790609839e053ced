//! The commands for people. They make the calls that an agent would, under the same policy.

mod asking;
mod query;
mod schema;

use crate::{calls::Calls, flags::Command, output::screen::Screen, review};

/// Returns the exit status.
pub async fn run(calls: &Calls, command: &Command, screen: Screen, landlock_abi: Option<u32>) -> i32 {
    let work = async {
        match command {
            Command::Query(flags) => query::run(calls, flags, screen.stdout_is_terminal).await,
            Command::Schema { table: Some(table) } => schema::one_table(calls, table).await,
            Command::Schema { table: None } => schema::all_tables(calls).await,
            Command::Policy(command) => review::run(calls, command, &screen, landlock_abi).await,
            Command::Verify { .. } | Command::Audit(_) => unreachable!("these start no front"),
        }
    };
    screen.show(work).await
}
