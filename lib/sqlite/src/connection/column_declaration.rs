//! What the definition of a table's column says about how its values compare.

use rusqlite::Statement;

/// The type and the collation in a column's definition.
pub struct ColumnDeclaration {
    /// The declared type. The text is empty if there is none.
    pub declared_type: String,
    /// The collation's name, without quotes.
    pub collation: String,
}

impl ColumnDeclaration {
    /// Looks up the stored column that a statement's first result passes on unchanged.
    pub fn of_first_result(statement: &Statement) -> Option<Self> {
        let (_, _, _, declared_type, collation, ..) = statement.column_metadata(0).ok()??;
        Some(Self {
            declared_type: declared_type.unwrap_or_default().into_string().ok()?,
            collation: collation?.into_string().ok()?,
        })
    }
}
