//! A worker's account of two policies on one database, for `policy diff`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shop_sql_ipc::problem::Problem;

use crate::review::TableVerdict;

#[derive(Debug, Serialize, Deserialize)]
pub struct TwoPlans {
    /// The error says why the old policy does not fit.
    pub old: Result<Vec<TableVerdict>, Vec<Problem>>,
    pub new: Vec<TableVerdict>,
    /// For the filtered tables that could be counted, by name in lower case.
    pub rows: BTreeMap<String, RowCounts>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RowCounts {
    pub gained: u64,
    pub lost: u64,
    pub examined: u64,
    /// Those were all of the table's rows.
    pub complete: bool,
}
