//! A worker's answers to a reviewer: what the policy does to each table, for `policy explain`, and
//! what a sealed copy costs.

use serde::{Deserialize, Serialize};

/// What a policy does to each table of one database, for `policy explain`.
#[derive(Debug, Serialize, Deserialize)]
pub struct PolicyReview {
    /// Whether each table or view is visible, and under which rules.
    pub tables: Vec<ReviewedTable>,
    /// Warnings for the person who reviews the policy, a sentence each.
    pub warnings: Vec<String>,
}

/// What the policy does to one table or view: whether it is visible, and which of its rows and
/// columns are.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewedTable {
    /// The name of the table or view.
    pub name: String,
    /// The kind of object, such as `table` or `view`.
    pub kind: String,
    /// Whether the table as a whole is visible or hidden.
    #[serde(flatten)]
    pub verdict: PolicyVisibility,
    /// The SQL condition that a row must meet to be visible. The conditions of the policy's keys
    /// `tenant`, `follows` and `referenced_by` are written out in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<String>,
    /// The parent tables whose row filters this table inherits. Each pair is a parent's name, and
    /// the columns of this table that refer to that parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follows: Vec<(String, Vec<String>)>,
    /// The tables of the policy's `referenced_by`. Each pair is a table's name, and the columns of
    /// that table which refer to this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub referenced_by: Vec<(String, Vec<String>)>,
    /// How the table is tied to the tenant, or that it is shared, in words. `None` if it is neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenancy: Option<String>,
    /// For a view, the names of the tables that it reads and that the policy restricts. Those
    /// tables' rules also apply to what the view shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restricted_by: Vec<String>,
    /// Whether each column of the table is visible, masked or hidden.
    pub columns: Vec<ReviewedColumn>,
}

/// One column's name, and whether the policy shows, masks or hides that column.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReviewedColumn {
    /// The column's name.
    pub name: String,
    /// Whether the column is visible, masked or hidden.
    #[serde(flatten)]
    pub verdict: PolicyVisibility,
}

/// Whether the policy shows a table or a column to the agent, masks it, or hides it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum PolicyVisibility {
    /// The agent sees the table or column.
    Visible,
    /// The agent sees a computed value in place of the column's stored value.
    Masked {
        /// The SQL expression that computes the value which the agent sees.
        mask: String,
    },
    /// The table or column does not exist for the agent.
    Hidden {
        /// Why the table or column is hidden, in words for a reviewer.
        reason: String,
    },
}

impl PolicyVisibility {
    /// Makes the value that says that a table or column is hidden, for the given `reason`.
    pub fn hidden(reason: impl Into<String>) -> Self {
        Self::Hidden { reason: reason.into() }
    }

    /// Whether the policy hides the table or column from the agent.
    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Hidden { .. })
    }
}

/// How far a worker has come in its search of the tables' values for a policy's mistakes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewProgress {
    /// How many tables and views have been checked.
    pub checked_tables: usize,
    /// How many tables and views there are to check.
    pub total_tables: usize,
}

/// The memory and the time that it took to make a sealed copy, the in-memory database that holds
/// only what the policy shows.
#[derive(Debug, Serialize, Deserialize)]
pub struct SealedCopyCost {
    /// The size of the sealed copy of the database.
    pub bytes: u64,
    /// How many milliseconds it took to make the sealed copy of the database.
    pub sealing_ms: u64,
}
