//! Improves the hint of a failed call by looking at the other databases that the worker serves.

use shop_sql_config::Policy;
use shop_sql_messages::{
    call::WorkerCall,
    failure::{CallFailure, FailureCode},
};
use shop_sql_sqlite::error::{Error, SqliteMessage};
use shop_sql_syntax::{
    names::{qualified_name_for_sql, quote_if_needed},
    tables_in,
    token::tokens,
};

use super::{
    databases::{DatabaseReaders, TimedRequest},
    routing::{self, DatabaseRoute, MAIN_DATABASE_NUMBER},
};
use crate::{advice::hints, time_shares::HINT_FROM_OTHER_DATABASES};

/// The most tables that one error's hint suggests or lists the columns of.
const MAX_TABLES_IN_HINT: usize = 6;

/// Gives a failure a better hint, if the mistake has to do with there being several databases.
pub fn improve_hint(
    databases: &mut DatabaseReaders,
    route: &DatabaseRoute,
    timed: TimedRequest,
    mut failure: CallFailure,
) -> CallFailure {
    let policy = &databases.settings.policy;
    let deadline = HINT_FROM_OTHER_DATABASES.deadline_before(timed.deadline);
    let timed = TimedRequest { deadline, ..timed };
    let sql = routing::sql_of_call(&timed.request.call, policy).unwrap_or_default();
    let joins_databases = matches!(route, DatabaseRoute::Joined(_));
    let message_kind = SqliteMessage::classify(&failure.message);

    if let Some(name) = missing_table_name(&failure, &timed.request.call, sql) {
        let hint = hint_for_missing_table(databases, name, timed);
        failure.hint = hint.or(failure.hint);
    } else if joins_databases && matches!(message_kind, SqliteMessage::NoSuchColumn(_)) {
        let mut sentences = Vec::from_iter(failure.hint.clone());
        sentences.extend(list_columns_of_attached_tables(databases, sql, timed));
        if !sentences.is_empty() {
            failure.hint = Some(sentences.join(" "));
        }
    } else if joins_databases && matches!(message_kind, SqliteMessage::AmbiguousColumn(_)) {
        // The hint that the failure has knows only the first database's tables.
        failure.hint = Some("Put the table's name or alias before the column.".into());
    } else if failure.code == FailureCode::SqlError
        && let Some(name) = database_that_lacks_quotes(sql, policy)
    {
        failure.hint =
            Some(format!("Put the database's name in double quotes: {}.", quote_if_needed(name)));
    }
    failure
}

/// The name of the table that a call asked for and that was not found, if that is why it failed.
fn missing_table_name<'a>(
    failure: &'a CallFailure,
    call: &'a WorkerCall,
    sql: &str,
) -> Option<&'a str> {
    match failure.code {
        FailureCode::TableNotFound => routing::table_argument_of_call(call),
        FailureCode::SqlError => {
            let SqliteMessage::NoSuchTable(name) = SqliteMessage::classify(&failure.message) else {
                return None;
            };
            let unqualified = name.rsplit('.').next().unwrap_or_default();
            // A name that is not in the query's text comes from a stored view, and a stored view
            // cannot read another database.
            let is_in_query = tokens(sql).any(|token| token.is_name(unqualified));
            if is_in_query { Some(name) } else { None }
        }
        _ => None,
    }
}

/// The first database whose name needs quotes in SQL, but which `sql` writes without them.
fn database_that_lacks_quotes<'a>(sql: &str, policy: &'a Policy) -> Option<&'a str> {
    policy
        .database_names()
        .find(|name| quote_if_needed(name) != *name && sql.contains(&format!("{name}.")))
}

/// The hint for a table that was not found under `written_name`. At best it names the databases
/// that do have such a table.
fn hint_for_missing_table(
    databases: &mut DatabaseReaders,
    written_name: &str,
    timed: TimedRequest,
) -> Option<String> {
    let policy = &databases.settings.policy;
    let in_known_database = routing::split_off_database(written_name, policy);
    let table_name = match (in_known_database, written_name.split_once('.')) {
        (Some(split), _) => split.table_name,
        (None, Some((_, after_dot))) => after_dot,
        (None, None) => written_name,
    };

    let mut suggestions = Vec::new();
    let mut why_unavailable = None;
    for number in 0..databases.database_count() {
        if suggestions.len() == MAX_TABLES_IN_HINT || timed.deadline.has_passed() {
            break;
        }
        let outcome = databases.read_as_agent(number, timed, |context| {
            // The whole name is tried first, since a dot may be part of a table's own name.
            let view = context.agent_view;
            let table = view.table(written_name).or(view.table(table_name));
            Ok(table.map(|table| qualified_name_for_sql(context.attached_name(), &table.name)))
        });
        match outcome {
            Ok(Some(suggestion)) => suggestions.push(suggestion),
            Err(Error::Failed(failure)) if failure.code == FailureCode::DatabaseUnavailable => {
                why_unavailable = Some(failure.message);
            }
            Ok(None) | Err(_) => {}
        }
    }

    if !suggestions.is_empty() {
        return Some(format!("Did you mean {}?", suggestions.join(" or ")));
    }
    if let Some(split) = in_known_database {
        let hint = databases.read_as_agent(split.database_number, timed, |context| {
            Ok(hints::hint_for_unknown_table(context.agent_view, table_name))
        });
        return hint.ok();
    }
    if let Some((unknown_database, _)) = written_name.split_once('.') {
        return Some(routing::hint_for_unknown_database(unknown_database, policy));
    }
    why_unavailable.map(|cause| format!("It may be in a database that is unavailable. {cause}"))
}

/// For each table of an attached database that `sql` names, a sentence that lists its columns.
fn list_columns_of_attached_tables(
    databases: &mut DatabaseReaders,
    sql: &str,
    timed: TimedRequest,
) -> Vec<String> {
    let policy = &databases.settings.policy;
    let mut sentences = Vec::new();
    for table in tables_in(sql) {
        if sentences.len() >= MAX_TABLES_IN_HINT {
            break;
        }
        let Some(qualifier) = &table.database else { continue };
        let Some(number) = routing::database_number(qualifier, policy) else { continue };
        if number == MAIN_DATABASE_NUMBER {
            continue;
        }
        let outcome = databases.read_as_agent(number, timed, |context| {
            let view = context.agent_view;
            Ok(view.table(&table.name).map(|table| hints::hint_listing_columns(view, table)))
        });
        if let Ok(Some(sentence)) = outcome
            && !sentences.contains(&sentence)
        {
            sentences.push(sentence);
        }
    }
    sentences
}
