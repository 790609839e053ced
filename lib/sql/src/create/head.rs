//! Reads the start of a `CREATE` statement: what it creates, and under which name.

use crate::token::{Token, tokens};

/// What a stored `CREATE` statement creates.
#[derive(Debug, PartialEq)]
pub enum CreatedObject {
    /// An ordinary table with this name.
    Table(CreatedName),
    /// A view with this name.
    View(CreatedName),
    /// A virtual table.
    VirtualTable {
        /// The virtual table's name.
        name: CreatedName,
        /// The name of the virtual table's module, in lower case. The text is empty if the
        /// statement names none.
        module: String,
    },
    /// An index, unique or not.
    Index,
    /// A trigger.
    Trigger {
        /// The table or view that fires the trigger. The text is empty if the statement names none.
        table: String,
    },
    /// A kind of object that only a fork of SQLite has.
    Unknown,
}

/// The name of the table or view in a `CREATE` statement.
#[derive(Debug, PartialEq)]
pub struct CreatedName {
    /// The table's or view's name, without quotes.
    pub text: String,
    /// The byte of the statement at which the name ends and the definition starts.
    pub end: usize,
}

impl CreatedObject {
    /// Reads what a `CREATE` statement creates. Returns `None` if the statement ends too early, or
    /// has `TEMP` or a database before the name of a table or a view. SQLite stores neither, and
    /// would take such an object for one of the file's own.
    pub fn parse(sql: &str) -> Option<Self> {
        let mut rest = tokens(sql).skip(1);
        let created = rest.next()?.text.to_ascii_uppercase();
        match created.as_str() {
            "TABLE" => Some(Self::Table(name_at_start(rest)?)),
            "VIEW" => Some(Self::View(name_at_start(rest)?)),
            "VIRTUAL" => {
                let name = name_at_start(rest.skip(1))?;
                let after_using = tokens(&sql[name.end..]).nth(1);
                let module = after_using.and_then(|token| token.as_name()).unwrap_or_default();
                Some(Self::VirtualTable { name, module: module.to_ascii_lowercase() })
            }
            "INDEX" | "UNIQUE" => Some(Self::Index),
            "TRIGGER" => Some(Self::Trigger { table: table_after_on(rest).unwrap_or_default() }),
            "TEMP" | "TEMPORARY" => None,
            _ => Some(Self::Unknown),
        }
    }
}

/// Reads the name from tokens that start with `[IF NOT EXISTS] name`. Returns `None` if a `.`
/// follows the name.
fn name_at_start<'a>(rest: impl Iterator<Item = Token<'a>>) -> Option<CreatedName> {
    let start: Vec<Token> = rest.take(5).collect();
    let has_condition = start.len() >= 2 && start[0].is("IF") && start[1].is("NOT");
    let at = if has_condition { 3 } else { 0 };
    if start.get(at + 1).is_some_and(|next| next.is(".")) {
        return None;
    }
    let name = start.get(at)?;
    Some(CreatedName { text: name.as_name()?.into_owned(), end: name.end() })
}

/// Reads the table's name from the first `ON [database.]table` among the tokens.
fn table_after_on<'a>(rest: impl Iterator<Item = Token<'a>>) -> Option<String> {
    let after_on: Vec<Token> = rest.skip_while(|token| !token.is("ON")).skip(1).take(3).collect();
    let has_database = after_on.get(1).is_some_and(|next| next.is("."));
    let table = if has_database { after_on.get(2) } else { after_on.first() };
    Some(table?.as_name()?.into_owned())
}
