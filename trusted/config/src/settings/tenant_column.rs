//! Parses the key `tenant` of a table or a view.

use serde::Deserialize;

/// The value of a table's key `tenant`: the column that says which tenant a row belongs to.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenTenantColumn")]
pub struct TenantColumn {
    /// The name of the column, which may be hidden or masked.
    pub column: String,
    /// Whether every tenant also sees the rows in which the column is NULL.
    pub shares_null: bool,
}

/// The key `tenant` as a policy file writes it.
#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a column's name, or { column = \"…\", null = \"shared\" }"
)]
enum WrittenTenantColumn {
    /// The column is given by its name alone.
    ColumnName(String),
    /// The column is given as `{ column = "…", null = "shared" }`.
    WithOptions {
        /// The name of the column.
        column: String,
        /// What becomes of the rows in which the column is NULL.
        null: Option<String>,
    },
}

impl TryFrom<WrittenTenantColumn> for TenantColumn {
    type Error = &'static str;

    fn try_from(written: WrittenTenantColumn) -> Result<Self, Self::Error> {
        match written {
            WrittenTenantColumn::ColumnName(column)
            | WrittenTenantColumn::WithOptions { column, null: None } => {
                Ok(Self { column, shares_null: false })
            }
            WrittenTenantColumn::WithOptions { column, null: Some(word) } if word == "shared" => {
                Ok(Self { column, shares_null: true })
            }
            WrittenTenantColumn::WithOptions { .. } => {
                Err("`null` can only be \"shared\". Without it, rows with a NULL are withheld")
            }
        }
    }
}
