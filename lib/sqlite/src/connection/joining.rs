//! Adds another database to a connection, for a query that joins them.

use std::rc::Rc;

use shop_sql_messages::failure::FailureCode;
use shop_sql_syntax::names::{quote_if_needed, quote_name};

use super::{
    opening::FILE_NAME,
    raw::{GuardedConnection, MMAP_BYTES},
    stand_in_schema::{StandInSchema, UNKNOWN_ORDER_COLLATION},
};
use crate::{
    error::{DatabaseFault, Error, Result, SqliteMessage},
    storage::{DatabaseFiles, opening_files},
};

impl GuardedConnection {
    /// Attaches another database's files under `name`. If `stand_in` is given, SQLite parses that
    /// schema in place of the database's own.
    pub(crate) fn attach_other(
        &self,
        name: &str,
        files: &Rc<DatabaseFiles>,
        stand_in: Option<&StandInSchema>,
    ) -> Result<()> {
        let schema = quote_name(name);
        if let Some(stand_in) = stand_in {
            self.db.create_collation(UNKNOWN_ORDER_COLLATION, str::cmp)?;
            files.substitute.replace(Some(stand_in.to_substitute_database(files)?));
        }
        let attached = opening_files(files, || {
            self.execute_as_server(&format!("ATTACH '{FILE_NAME}' AS {schema}"))
        });
        files.substitute.take();
        attached.map_err(|error| explain_if_encodings_differ(error, name))?;
        let cookie = opening_files(files, || {
            self.execute_as_server(&format!("PRAGMA {schema}.mmap_size = {MMAP_BYTES}"))?;
            self.query_number_as_server(&format!("PRAGMA {schema}.schema_version"))
        })?;
        if stand_in.is_some_and(|stand_in| stand_in.cookie != cookie) {
            return Err(DatabaseFault::Changed.into());
        }
        Ok(())
    }
}

/// If attaching the database `name` failed because of its text encoding, replaces SQLite's error
/// with one that explains this. Any other error is returned as it is.
fn explain_if_encodings_differ(error: Error, name: &str) -> Error {
    match error {
        Error::Failed(failure) if SqliteMessage::classify(&failure.message) == SqliteMessage::EncodingsDiffer => FailureCode::SqlError
            .with_message(format!(
                "{} has another text encoding than the query's other databases, such as UTF-16 against UTF-8, and \
                 SQLite cannot join them.",
                quote_if_needed(name)
            ))
            .with_hint("Query each alone, and carry values over as a JSON list in params, for json_each(:list).")
            .into(),
        other => other,
    }
}
