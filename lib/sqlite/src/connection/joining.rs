//! Adds another database to a connection, for a query that joins them.

use std::rc::Rc;

use shop_sql_messages::failure::Code;
use shop_sql_syntax::names::{quote, typed};

use super::{
    opening::FILE_NAME,
    raw::{Connection, MMAP_BYTES},
    stand_in_schema::{StandInSchema, UNKNOWN_ORDER},
};
use crate::{
    error::{DatabaseFault, Error, Result, SqliteMessage},
    storage::{Files, with_files},
};

impl Connection {
    /// Attaches another database's files under `name`. If `stand_in` is given, SQLite parses that
    /// schema in place of the database's own.
    pub(crate) fn attach_other(
        &self,
        name: &str,
        files: &Rc<Files>,
        stand_in: Option<&StandInSchema>,
    ) -> Result<()> {
        let schema = quote(name);
        if let Some(stand_in) = stand_in {
            self.db.create_collation(UNKNOWN_ORDER, str::cmp)?;
            files.disguise.replace(Some(stand_in.to_substitute_database(files)?));
        }
        let attached =
            with_files(files, || self.own_sql(&format!("ATTACH '{FILE_NAME}' AS {schema}")));
        files.disguise.take();
        attached.map_err(|error| explain_if_encodings_differ(error, name))?;
        let cookie = with_files(files, || {
            self.own_sql(&format!("PRAGMA {schema}.mmap_size = {MMAP_BYTES}"))?;
            self.own_number(&format!("PRAGMA {schema}.schema_version"))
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
        Error::Failed(failure) if SqliteMessage::classify(&failure.message) == SqliteMessage::EncodingsDiffer => Code::SqlError
            .because(format!(
                "{} has another text encoding than the query's other databases, such as UTF-16 against UTF-8, and \
                 SQLite cannot join them.",
                typed(name)
            ))
            .hint("Query each alone, and carry values over as a JSON list in params, for json_each(:list).")
            .into(),
        other => other,
    }
}
