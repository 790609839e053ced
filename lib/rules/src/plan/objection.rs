//! The reasons for which a rule is refused or a stored view is hidden, and their wording.

use shop_sql_sqlite::error::SqliteMessage;
use shop_sql_syntax::names::{did_you_mean, quote_if_needed};

use super::{affinity::TableAndColumn, rowids::AmbiguousRowidName};

/// Why a rule or a view might not mean the same on what the agent sees as on the real tables.
pub enum QueryObjection {
    /// SQLite cannot compile the query on the visible tables. The value is SQLite's message.
    DoesNotCompile(String),
    /// The server's own parser cannot tell what the query's names mean. The value says why.
    CannotBeAnalysed(String),
    /// The query needs this column, which is hidden.
    NeedsHiddenColumn(TableAndColumn),
    /// A comparison with this computed column could give another answer than on the real tables.
    ComparesDifferently(TableAndColumn),
    /// A name in the query could mean a rowid that hiding adds or takes away.
    MayMeanRowid(AmbiguousRowidName),
}

impl QueryObjection {
    /// The message that tells a rule's author what is wrong with the rule, and how to mend it.
    pub fn message_with_cure(self) -> String {
        match self {
            Self::DoesNotCompile(cause) => compile_error_with_cure(&cause),
            Self::CannotBeAnalysed(cause) => {
                format!("the server cannot tell what it means: {cause}. Write it more plainly.")
            }
            Self::NeedsHiddenColumn(TableAndColumn { table, column }) => format!(
                "it needs {table}.{column}, which is hidden, and a plain name means what the agent sees. To read the real \
                 table, write unrestricted.{}.",
                quote_if_needed(&table)
            ),
            Self::ComparesDifferently(TableAndColumn { table, column }) => format!(
                "it compares {table}.{column}, which is computed and has no type, so 2 and '2' could be equal on the real \
                 tables and differ here. Say how to compare it: write CAST({0} AS TEXT) or CAST({0} AS NUMERIC), in the \
                 comparison or around the column's definition.",
                quote_if_needed(&column)
            ),
            Self::MayMeanRowid(AmbiguousRowidName { name, table }) => format!(
                "{name} could mean the rowid of {table}, which hiding can add or take away. Write it as TABLE.{name}, with \
                 a name or an alias that only the intended table has."
            ),
        }
    }

    /// The message for a rule's author. If the rule names an unknown column, the message also suggests the nearest of `columns`.
    pub fn message_suggesting(self, columns: &[String]) -> String {
        let mut nearest = String::new();
        if let Self::DoesNotCompile(cause) = &self
            && let SqliteMessage::NoSuchColumn(unknown) = SqliteMessage::classify(cause)
        {
            nearest = did_you_mean(unknown, columns.iter().map(String::as_str));
        }
        self.message_with_cure() + &nearest
    }

    /// The reason that `policy explain` gives for a stored view that is hidden because of this objection.
    pub fn reason_to_hide_view(self) -> String {
        match self {
            Self::DoesNotCompile(cause) => {
                format!("reads something that is hidden or missing ({cause})")
            }
            Self::CannotBeAnalysed(cause) => {
                format!("could mean something else under the policy: {cause}")
            }
            Self::NeedsHiddenColumn(TableAndColumn { table, column }) => {
                format!("needs {table}.{column}, which is hidden")
            }
            Self::ComparesDifferently(TableAndColumn { table, column }) => format!(
                "compares {table}.{column}, which is computed and needs a CAST to compare as on the real tables"
            ),
            Self::MayMeanRowid(AmbiguousRowidName { name, table }) => {
                format!("has the name {name}, which could mean the rowid of {table}")
            }
        }
    }
}

/// Makes a sentence of SQLite's message about a rule, and adds the cure if the mistake is a common one.
fn compile_error_with_cure(cause: &str) -> String {
    match SqliteMessage::classify(cause) {
        SqliteMessage::NoSuchFunction(name) if name.eq_ignore_ascii_case("pseudonym") => {
            format!("{cause}. It needs a key: set secrets.key_file.")
        }
        SqliteMessage::NoSuchTable(_) => format!(
            "{cause}. A plain name means what the agent sees, and unrestricted.NAME the real table."
        ),
        _ => format!("{}.", cause.trim_end_matches('.')),
    }
}
