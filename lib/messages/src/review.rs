//! A worker's account of what the policy does to each table, for `policy explain`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Review {
    pub tables: Vec<TableVerdict>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TableVerdict {
    pub name: String,
    pub kind: String,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The row filter, with those of the tables that it follows spelt out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<String>,
    /// Each a parent, and the columns that lead to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follows: Vec<(String, Vec<String>)>,
    /// For a view: the restricted tables that it reads, whose rules apply to what it shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restricted_by: Vec<String>,
    pub columns: Vec<ColumnVerdict>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnVerdict {
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Verdict {
    Visible,
    Masked { mask: String },
    Hidden { reason: String },
}

impl Verdict {
    pub fn hidden(reason: impl Into<String>) -> Self {
        Self::Hidden { reason: reason.into() }
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Hidden { .. })
    }
}

/// What sealing took.
#[derive(Debug, Serialize, Deserialize)]
pub struct CopyCost {
    pub bytes: u64,
    pub sealing_ms: u64,
}
