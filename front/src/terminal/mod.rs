//! The commands for people. They make the calls that an agent would, under the same policy.

mod all_rows;
mod asking;
mod explain;
mod mermaid;
mod profile;
mod query;
mod schema;
mod search;
mod sql_input;
mod summary;
mod values;
mod wording;

use serde_json::Value;
use shop_sql_flags::{Command, QueryFlags, SchemaFormat};

use crate::{calls::Calls, output::screen::Screen, reports, stream::Stream};

/// Returns the exit status.
pub async fn run(
    calls: &Calls,
    command: &Command,
    stdin: &Stream,
    screen: Screen,
    landlock_abi: Option<u32>,
) -> i32 {
    // Before the spinner starts, since a person may be typing it.
    let sql = match command {
        Command::Query(QueryFlags { sql, .. }) | Command::Explain { sql } => {
            sql_input::read(sql, stdin, calls.config.policy.limits.max_sql_bytes).await
        }
        _ => Ok(String::new()),
    };
    let work = async {
        match command {
            Command::Query(flags) if flags.all => {
                all_rows::run(calls, query::arguments(&sql?, &flags.page)?, &flags.page, &screen)
                    .await
            }
            Command::Query(QueryFlags { page, .. }) => {
                query::run(
                    calls,
                    None,
                    query::arguments(&sql?, page)?,
                    page,
                    screen.stdout_is_terminal,
                )
                .await
            }
            Command::Run { name, page } => {
                query::run(
                    calls,
                    Some(name),
                    query::params(page, Value::from)?,
                    page,
                    screen.stdout_is_terminal,
                )
                .await
            }
            Command::Summarize => summary::run(calls).await,
            Command::Schema { table, format } => match (format, table.as_deref()) {
                (SchemaFormat::Table, Some(table)) => schema::one_table(calls, table).await,
                (SchemaFormat::Table, None) => schema::all_tables(calls).await,
                (SchemaFormat::Json, table) => schema::as_json(calls, table).await,
                (SchemaFormat::Mermaid, table) => mermaid::run(calls, table).await,
            },
            Command::Profile { table } => profile::run(calls, table).await,
            Command::Search { text } => search::run(calls, text).await,
            Command::Explain { .. } => explain::run(calls, &sql?).await,
            Command::Policy(command) => reports::run(calls, command, &screen, landlock_abi).await,
            Command::Verify { .. }
            | Command::Audit(_)
            | Command::Team(_)
            | Command::Connect { .. } => {
                unreachable!("these start no front")
            }
        }
    };
    screen.show(work).await
}
