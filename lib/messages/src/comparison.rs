//! A worker's answer to `policy diff`: what an old and a new policy each show of one database.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shop_sql_ipc::problem::PolicyProblem;

use crate::review::ReviewedTable;

/// What an old and a new policy each show of one database, for `policy diff`.
#[derive(Debug, Serialize, Deserialize)]
pub struct PolicyComparison {
    /// What the old policy does to each table, or the reasons why the old policy does not fit the
    /// database's schema.
    pub old: Result<Vec<ReviewedTable>, Vec<PolicyProblem>>,
    /// What the new policy does to each table.
    pub new: Vec<ReviewedTable>,
    /// How the visible rows differ between the two policies, for each filtered table that could be
    /// counted. The key is the table's name in lower case.
    pub rows: BTreeMap<String, VisibleRowChanges>,
}

/// How many rows of one table become visible, and how many become hidden, when a new policy
/// replaces an old one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct VisibleRowChanges {
    /// The number of rows that the new policy shows and the old policy hid.
    pub gained: u64,
    /// The number of rows that the old policy showed and the new policy hides.
    pub lost: u64,
    /// The number of rows on which the two policies' row filters were compared.
    pub examined: u64,
    /// Whether every row of the table was examined.
    pub complete: bool,
}
