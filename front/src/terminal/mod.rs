//! The commands that a person runs in a terminal, such as `query` and `schema`.
//!
//! These commands make the same tool calls that an agent would, under the same policy and with the
//! same audit records. Each command's function returns the text to print, with the database's text
//! escaped so that it cannot act on the terminal.

mod all_rows;
mod cells;
mod explain;
mod mermaid;
mod profile;
mod query;
mod query_arguments;
mod schema;
mod search;
mod sql_input;
mod summary;
mod tool_calls;
mod wording;

use shop_sql_flags::{Command, QueryFlags, SchemaFormat};

use crate::{
    calls::Calls,
    output::{Printed, screen::Screen},
    reports,
    stream::Stream,
};

/// Runs a person's command, prints its result, and returns the process's exit status.
// RENAME: run_terminal_command
pub async fn run(
    calls: &Calls,
    command: &Command,
    stdin: &Stream,
    screen: Screen,
    landlock_abi: Option<u32>,
) -> i32 {
    // The command's SQL is read before the progress spinner starts, since a person may be typing it
    // on stdin.
    let sql = match command {
        Command::Query(QueryFlags { sql, .. }) | Command::Explain { sql } => {
            sql_input::read_sql_argument(sql, stdin, calls.config.policy.limits.max_sql_bytes).await
        }
        _ => Ok(String::new()),
    };
    let work = async { dispatch_command(calls, command, &sql?, &screen, landlock_abi).await };
    screen.show(work).await
}

/// Runs the function that implements `command`, and returns what is to be printed. `sql` is the
/// command's SQL, and is empty for a command that takes none.
async fn dispatch_command(
    calls: &Calls,
    command: &Command,
    sql: &str,
    screen: &Screen,
    landlock_abi: Option<u32>,
) -> Result<Printed, String> {
    match command {
        Command::Query(flags) if flags.all => {
            all_rows::stream_all_rows(calls, sql, &flags.page, screen).await
        }
        Command::Query(flags) => query::run_query_command(calls, sql, &flags.page, screen).await,
        Command::Run { name, page } => {
            query::run_named_query_command(calls, name, page, screen).await
        }
        Command::Summarize => summary::run_summarize_command(calls).await,
        Command::Schema { table, format } => match (format, table.as_deref()) {
            (SchemaFormat::Table, Some(table)) => schema::show_table_schema(calls, table).await,
            (SchemaFormat::Table, None) => schema::show_database_schema(calls).await,
            (SchemaFormat::Json, table) => schema::show_schema_as_json(calls, table).await,
            (SchemaFormat::Mermaid, table) => mermaid::show_schema_diagram(calls, table).await,
        },
        Command::Profile { table } => profile::run_profile_command(calls, table).await,
        Command::Search { text } => search::run_search_command(calls, text).await,
        Command::Explain { .. } => explain::run_explain_command(calls, sql).await,
        Command::Policy(command) => reports::run(calls, command, screen, landlock_abi).await,
        Command::Verify { .. } | Command::Audit(_) | Command::Team(_) | Command::Connect { .. } => {
            unreachable!("these commands start no front")
        }
    }
}
