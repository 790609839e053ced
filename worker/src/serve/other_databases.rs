//! Hints that need a look at the other databases.

use shop_sql_messages::failure::{Code, Failure};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, SqliteMessage},
};
use shop_sql_syntax::{
    names::{typed, typed_in},
    tables_in,
    token::tokens,
};

use super::{
    databases::{Asked, Databases},
    routing::{self, Route},
};
use crate::advice::hints;

const MAX_TABLES: usize = 6;

pub fn with_hint(
    databases: &mut Databases,
    route: &Route,
    asked: Asked,
    mut failure: Failure,
) -> Failure {
    let policy = &databases.settings.policy;
    let time = crate::time_shares::HINT_FROM_OTHER_DATABASES.duration_before(asked.deadline);
    let asked = Asked { deadline: Deadline::after(time), ..asked };
    let sql = routing::sql_of(&asked.request.call, policy).unwrap_or_default();
    let kind = SqliteMessage::classify(&failure.message);
    let missing = match (failure.code, kind) {
        (Code::TableNotFound, _) => routing::table_of(&asked.request.call),
        // A name that the query lacks is in a stored view, which cannot read another database.
        (Code::SqlError, SqliteMessage::NoSuchTable(name)) => {
            let last = name.rsplit('.').next().unwrap_or_default();
            tokens(sql).any(|token| token.names(last)).then_some(name)
        }
        _ => None,
    };
    if let Some(name) = missing {
        failure.hint = for_table(databases, name, asked).or(failure.hint);
    } else if matches!(route, Route::Join(_)) && matches!(kind, SqliteMessage::NoSuchColumn(_)) {
        let all: Vec<String> =
            failure.hint.take().into_iter().chain(columns_in(databases, sql, asked)).collect();
        failure.hint = (!all.is_empty()).then(|| all.join(" "));
    } else if matches!(route, Route::Join(_)) && matches!(kind, SqliteMessage::AmbiguousColumn(_)) {
        // The `AgentView`'s own hint knows only the first database's tables.
        failure.hint = Some("Put the table's name or alias before the column.".into());
    } else if let Some(name) = policy
        .database_names()
        .find(|name| typed(name) != *name && sql.contains(&format!("{name}.")))
        && failure.code == Code::SqlError
    {
        failure.hint = Some(format!("Put the database's name in double quotes: {}.", typed(name)));
    }
    failure
}

fn for_table(databases: &mut Databases, name: &str, asked: Asked) -> Option<String> {
    let policy = &databases.settings.policy;
    let named = routing::database_in(name, policy);
    let unknown = name.split_once('.').filter(|_| named.is_none());
    let table = named.map(|(_, table)| table).or(unknown.map(|(_, table)| table)).unwrap_or(name);
    let (mut found, mut unread) = (Vec::new(), None);
    for number in 0..databases.count() {
        if found.len() == MAX_TABLES || asked.deadline.has_passed() {
            break;
        }
        let own = databases.read(number, asked, |job| {
            // The dot may be part of a table's own name.
            let known = job.agent.table(name).or(job.agent.table(table));
            Ok(known.map(|table| typed_in(job.database(), &table.name)))
        });
        match own {
            Ok(own) => found.extend(own),
            Err(Error::Failed(failure)) if failure.code == Code::DatabaseUnavailable => {
                unread = Some(failure.message)
            }
            Err(_) => {}
        }
    }
    match (named, unknown) {
        _ if !found.is_empty() => Some(format!("Did you mean {}?", found.join(" or "))),
        (Some((number, _)), _) => {
            databases.read(number, asked, |job| Ok(hints::for_table(job.agent, table))).ok()
        }
        (None, Some((database, _))) => Some(routing::hint_for_database(database, policy)),
        (None, None) => {
            unread.map(|cause| format!("It may be in a database that is unavailable. {cause}"))
        }
    }
}

/// The columns of the attached databases' tables that `sql` names.
fn columns_in(databases: &mut Databases, sql: &str, asked: Asked) -> Vec<String> {
    let policy = &databases.settings.policy;
    let mut hints = Vec::new();
    for source in tables_in(sql) {
        let number = source.database.and_then(|schema| routing::number_of(&schema, policy));
        let Some(number) = number.filter(|&number| number > 0 && hints.len() < MAX_TABLES) else {
            continue;
        };
        let hint = databases.read(number, asked, |job| {
            Ok(job.agent.table(&source.name).map(|table| hints::of_columns(job.agent, table)))
        });
        hints.extend(hint.ok().flatten().filter(|hint| !hints.contains(hint)));
    }
    hints
}
