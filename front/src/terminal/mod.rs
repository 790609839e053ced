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

use shop_sql_flags::{CliCommand, QueryFlags, SchemaFormat};

use crate::{
    calls::CallDispatcher,
    output::{CommandResult, screen::CommandOutput},
    reports,
    stream::AsyncDescriptor,
};

/// Runs a person's command, prints its result, and returns the process's exit status.
pub async fn run_terminal_command(
    calls: &CallDispatcher,
    command: &CliCommand,
    stdin: &AsyncDescriptor,
    screen: CommandOutput,
    landlock_abi: Option<u32>,
) -> i32 {
    // The command's SQL is read before the progress spinner starts, since a person may be typing it
    // on stdin.
    let sql = match command {
        CliCommand::Query(QueryFlags { sql, .. }) | CliCommand::Explain { sql } => {
            sql_input::read_sql_argument(sql, stdin, calls.config.policy.limits.max_sql_bytes).await
        }
        _ => Ok(String::new()),
    };
    let work = async { dispatch_command(calls, command, &sql?, &screen, landlock_abi).await };
    screen.await_and_print(work, || calls.describe_progress()).await
}

/// Runs the function that implements `command`, and returns what is to be printed. `sql` is the
/// command's SQL, and is empty for a command that takes none.
async fn dispatch_command(
    calls: &CallDispatcher,
    command: &CliCommand,
    sql: &str,
    screen: &CommandOutput,
    landlock_abi: Option<u32>,
) -> Result<CommandResult, String> {
    match command {
        CliCommand::Query(flags) if flags.all => {
            all_rows::stream_all_rows(calls, sql, &flags.page, screen).await
        }
        CliCommand::Query(flags) => query::run_query_command(calls, sql, &flags.page, screen).await,
        CliCommand::Run { name, page } => {
            query::run_named_query_command(calls, name, page, screen).await
        }
        CliCommand::Summarize => summary::run_summarize_command(calls).await,
        CliCommand::Schema { table, format } => match (format, table.as_deref()) {
            (SchemaFormat::Table, Some(table)) => schema::show_table_schema(calls, table).await,
            (SchemaFormat::Table, None) => schema::show_database_schema(calls).await,
            (SchemaFormat::Json, table) => schema::show_schema_as_json(calls, table).await,
            (SchemaFormat::Mermaid, table) => mermaid::show_schema_diagram(calls, table).await,
        },
        CliCommand::Profile { table } => profile::run_profile_command(calls, table).await,
        CliCommand::Search { text } => search::run_search_command(calls, text).await,
        CliCommand::Explain { .. } => explain::run_explain_command(calls, sql).await,
        CliCommand::Policy(command) => {
            reports::run_policy_command(calls, command, screen, landlock_abi).await
        }
        CliCommand::Verify { .. }
        | CliCommand::Audit(_)
        | CliCommand::Team(_)
        | CliCommand::Connect { .. } => {
            unreachable!("these commands start no front")
        }
    }
}
