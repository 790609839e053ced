//! Classifies the text of SQLite's error messages.
//!
//! SQLite gives one result code, `SQLITE_ERROR`, to nearly every mistake in a statement, so only
//! the text tells them apart. Code that acts on the kind of an error asks [`SqliteMessage`]. The
//! tests provoke each kind in the bundled SQLite, so they fail if an upgrade changes a wording.

/// The kind of an error message from SQLite, with the name that the message quotes, if any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SqliteMessage<'a> {
    /// No table has this name, which may start with a schema, as in `main.orders`.
    NoSuchTable(&'a str),
    /// No column has this name, which may start with a table, as in `orders.total`.
    NoSuchColumn(&'a str),
    /// A query calls this function, which does not exist.
    NoSuchFunction(&'a str),
    /// No collation has this name.
    NoSuchCollation(&'a str),
    /// A virtual table needs a module that this build of SQLite lacks.
    NoSuchModule,
    /// An FTS5 table needs a tokenizer that this build of SQLite lacks.
    NoSuchTokenizer,
    /// A name of some other kind does not exist, such as an index's or a window's.
    NoSuchOtherName,
    /// Several tables of the query have a column of this name.
    AmbiguousColumn(&'a str),
    /// Several tables on the left of a join have a column that its `USING` clause names.
    AmbiguousUsing,
    /// An expression in the schema, such as a generated column, calls this missing function.
    UnknownFunctionInSchema(&'a str),
    /// This function exists, but takes another number of arguments.
    WrongArgumentCount(&'a str),
    /// A `FROM` clause passes arguments to this table, which is not a table-valued function.
    NotAFunction(&'a str),
    /// The authorizer refused a call of this function.
    FunctionRefused(&'a str),
    /// The authorizer refused a read of this column, which is given as `table.column`.
    ReadRefused(&'a str),
    /// `MATCH` was used on something that has no full-text index.
    MatchWithoutIndex,
    /// `ATTACH` failed because the two databases have different text encodings.
    EncodingsDiffer,
    /// The tokens do not follow the grammar of SQL, or that of a full-text search.
    SyntaxError,
    /// Some characters form no token, such as a string without its closing quote.
    UnrecognizedToken,
    /// The SQL ends in the middle of a statement.
    IncompleteInput,
    /// `CREATE TABLE` has an option, or in a `STRICT` table a type, that SQLite does not know.
    UnknownTableSyntax,
    /// An object needs something else that only the database's own program has or allows, such as
    /// an FTS4 tokenizer or the syntax of a fork.
    OtherMissingFeature,
    /// The message is SQLite's default one, which gives no cause.
    NoCauseGiven,
    /// The message is of none of the kinds above.
    Other,
}

/// Phrases that mark a message as [`SqliteMessage::OtherMissingFeature`], wherever they stand in
/// it.
const MISSING_FEATURE_PHRASES: [&str; 7] = [
    "no such module",
    "no such tokenizer",
    "unknown tokenizer",
    "error in tokenizer constructor",
    "unknown function",
    "unsafe use of",
    FOREIGN_SYNTAX,
];

/// The server's own words for an object whose `CREATE` statement SQLite cannot parse. SQLite
/// reports them as the error of the virtual table that takes the object's place.
pub(crate) const FOREIGN_SYNTAX: &str = "syntax that only the database's own program knows";

impl<'a> SqliteMessage<'a> {
    /// Finds the kind of `message`. The message's start is tried first, because the rest can quote
    /// a name, and a name can hold any words.
    pub fn classify(message: &'a str) -> Self {
        Self::classify_by_start(message).unwrap_or_else(|| Self::classify_by_phrase(message))
    }

    /// Recognizes the kinds of message that have fixed first words.
    fn classify_by_start(message: &'a str) -> Option<Self> {
        let kind = if let Some(name) = message.strip_prefix("no such table: ") {
            Self::NoSuchTable(name)
        } else if let Some(name) = message.strip_prefix("no such column: ") {
            Self::NoSuchColumn(name)
        } else if let Some(name) = message.strip_prefix("no such function: ") {
            Self::NoSuchFunction(name)
        } else if let Some(name) = message.strip_prefix("no such collation sequence: ") {
            Self::NoSuchCollation(name)
        } else if message.starts_with("no such module: ") {
            Self::NoSuchModule
        } else if message.starts_with("no such tokenizer: ") {
            Self::NoSuchTokenizer
        } else if message.starts_with("no such ") {
            Self::NoSuchOtherName
        } else if let Some(name) = message.strip_prefix("ambiguous column name: ") {
            Self::AmbiguousColumn(name)
        } else if message.starts_with("ambiguous reference to ") {
            Self::AmbiguousUsing
        } else if let Some(name) = between(message, "unknown function: ", "()") {
            Self::UnknownFunctionInSchema(name)
        } else if let Some(name) = between(message, "wrong number of arguments to function ", "()")
        {
            Self::WrongArgumentCount(name)
        } else if let Some(name) = between(message, "'", "' is not a function") {
            Self::NotAFunction(name)
        } else if let Some(name) = message.strip_prefix("not authorized to use function: ") {
            Self::FunctionRefused(name)
        } else if let Some(rest) = message.strip_prefix("access to ") {
            Self::ReadRefused(rest.trim_end_matches(" is prohibited"))
        } else if message.to_ascii_lowercase().starts_with("unable to use function match") {
            Self::MatchWithoutIndex
        } else if message == "SQL logic error" {
            Self::NoCauseGiven
        } else {
            return None;
        };
        Some(kind)
    }

    /// Recognizes the kinds of message that have a fixed phrase somewhere in them.
    fn classify_by_phrase(message: &str) -> Self {
        if message.contains("syntax error") {
            Self::SyntaxError
        } else if message.contains("unrecognized token") {
            Self::UnrecognizedToken
        } else if message.contains("incomplete input") {
            Self::IncompleteInput
        } else if message.contains("unknown table option") || message.contains("unknown datatype") {
            Self::UnknownTableSyntax
        } else if message.contains("same text encoding") {
            Self::EncodingsDiffer
        } else if MISSING_FEATURE_PHRASES.iter().any(|phrase| message.contains(phrase)) {
            Self::OtherMissingFeature
        } else {
            Self::Other
        }
    }

    /// Whether SQLite's tokenizer or parser rejected the SQL, before any name was looked up.
    pub fn is_parse_error(self) -> bool {
        matches!(self, Self::SyntaxError | Self::UnrecognizedToken | Self::IncompleteInput)
    }

    /// Whether the message says that a name is missing or ambiguous.
    pub fn is_about_a_name(self) -> bool {
        matches!(
            self,
            Self::NoSuchTable(_)
                | Self::NoSuchColumn(_)
                | Self::NoSuchFunction(_)
                | Self::NoSuchCollation(_)
                | Self::NoSuchModule
                | Self::NoSuchTokenizer
                | Self::NoSuchOtherName
                | Self::AmbiguousColumn(_)
                | Self::AmbiguousUsing
        )
    }

    /// Whether an object in the schema needs something that only the database's own program has.
    pub fn is_missing_feature(self) -> bool {
        matches!(
            self,
            Self::NoSuchModule
                | Self::NoSuchTokenizer
                | Self::UnknownFunctionInSchema(_)
                | Self::OtherMissingFeature
        )
    }

    /// Whether a read was refused because the name of its table or column is not UTF-8. rusqlite
    /// cannot pass such a name to the authorizer, so it refuses the read without asking.
    pub fn is_about_a_non_utf8_name(self) -> bool {
        matches!(self, Self::ReadRefused(name) if name.contains(char::REPLACEMENT_CHARACTER))
    }
}

/// The middle of `text`, if `text` starts with `prefix` and ends with `suffix`.
fn between<'a>(text: &'a str, prefix: &str, suffix: &str) -> Option<&'a str> {
    text.strip_prefix(prefix)?.strip_suffix(suffix)
}

#[cfg(test)]
mod tests {
    use rusqlite::{
        Connection, Error,
        hooks::{AuthAction, AuthContext, Authorization},
    };

    use super::SqliteMessage::{self, *};

    const SCHEMA: &str = "
        CREATE TABLE t (a, secret);
        INSERT INTO t VALUES (1, 2);
        CREATE TABLE g (a, b AS (abs(a)));
        PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = 'CREATE TABLE g (a, b AS (gone(a)))' WHERE name = 'g';
        PRAGMA writable_schema = RESET;";

    fn message_from(sql: &str) -> String {
        crate::connection::initialize_sqlite(99 << 20, false);
        let mut db = Connection::open_in_memory().unwrap();
        db.execute_batch(SCHEMA).unwrap();
        db.authorizer(Some(|context: AuthContext| match context.action {
            AuthAction::Read { column_name: "secret", .. }
            | AuthAction::Function { function_name: "hex" } => Authorization::Deny,
            _ => Authorization::Allow,
        }))
        .unwrap();
        match db.execute_batch(sql).expect_err(sql) {
            Error::SqliteFailure(_, Some(message)) | Error::SqlInputError { msg: message, .. } => {
                message
            }
            other => panic!("{sql}: {other}"),
        }
    }

    #[test]
    fn each_error_of_the_bundled_sqlite_gets_its_kind() {
        for (sql, expected) in [
            ("SELECT 1 FROM main.gone", NoSuchTable("main.gone")),
            ("SELECT t.gone FROM t", NoSuchColumn("t.gone")),
            ("SELECT [syntax error]", NoSuchColumn("syntax error")),
            ("SELECT gone()", NoSuchFunction("gone")),
            ("SELECT a FROM t ORDER BY a COLLATE gone", NoSuchCollation("gone")),
            ("CREATE VIRTUAL TABLE v USING gone", NoSuchModule),
            ("CREATE VIRTUAL TABLE v USING fts5(a, tokenize = gone)", NoSuchTokenizer),
            ("SELECT a FROM t INDEXED BY gone", NoSuchOtherName),
            ("SELECT a FROM t, g", AmbiguousColumn("a")),
            ("SELECT 1 FROM t, g FULL JOIN t u USING (a)", AmbiguousUsing),
            ("SELECT b FROM g", UnknownFunctionInSchema("gone")),
            ("SELECT abs(1, 2)", WrongArgumentCount("abs")),
            ("SELECT 1 FROM t(1)", NotAFunction("t")),
            ("SELECT hex(1)", FunctionRefused("hex")),
            ("SELECT secret FROM t", ReadRefused("t.secret")),
            ("SELECT 1 FROM t WHERE a MATCH 'x'", MatchWithoutIndex),
            ("SELECT FROM", SyntaxError),
            ("SELECT 'open", UnrecognizedToken),
            ("SELECT (1", IncompleteInput),
            ("CREATE TABLE u (a) RANDOM", UnknownTableSyntax),
            ("CREATE TABLE u (a uuid) STRICT", UnknownTableSyntax),
            ("CREATE VIRTUAL TABLE v USING fts4(a, tokenize=gone)", OtherMissingFeature),
            ("SELECT abs(-9223372036854775808)", Other),
        ] {
            let message = message_from(sql);
            assert_eq!(SqliteMessage::classify(&message), expected, "{sql}: {message}");
        }
    }

    #[test]
    fn attaching_a_database_in_another_encoding_is_recognized() {
        crate::connection::initialize_sqlite(99 << 20, false);
        let file = tempfile::NamedTempFile::new().unwrap();
        let open = |path: &str| {
            Connection::open_with_flags_and_vfs(path, Default::default(), c"unix").unwrap()
        };
        let path = file.path().to_str().unwrap();
        open(path).execute_batch("PRAGMA encoding = 'UTF-16'; CREATE TABLE t (a)").unwrap();
        let error = open(":memory:").execute("ATTACH ? AS other", [path]).unwrap_err();
        assert_eq!(SqliteMessage::classify(&error.to_string()), EncodingsDiffer);
    }
}
