//! What SQLite asks of a filtering table for one loop of the agent's query.

use shop_sql_rules::plan::VisibleTableSql;

use super::condition::OfferedCondition;

/// The last bit in SQLite's mask of used columns. It stands for the column at that position and for
/// all further ones.
const LAST_USED_COLUMN_BIT: usize = 63;

/// What SQLite asks of a filtering table for one loop of the agent's query: the conditions, the
/// order and the columns in use.
pub struct ScanRequest {
    /// The conditions that the filtering table may use to give fewer rows.
    pub conditions: Vec<OfferedCondition>,
    /// The order in which SQLite would like the rows.
    pub order: Vec<RequestedSortColumn>,
    /// A bit for each column that the query uses. The last bit stands for all further columns too.
    pub used_columns_mask: u64,
}

/// One term of the order in which SQLite would like a filtering table's rows.
pub struct RequestedSortColumn {
    /// The position of the sorted column among the virtual table's columns.
    pub column: usize,
    /// Whether larger values should come first.
    pub descending: bool,
}

impl ScanRequest {
    /// Whether the agent's query may use the filtering table's column at this position.
    pub fn uses_column(&self, column: usize) -> bool {
        let bit = 1 << column.min(LAST_USED_COLUMN_BIT);
        self.used_columns_mask & bit != 0
    }
}

/// Whether a filtering table's own query may test or sort by the column at this position on the
/// agent's behalf.
pub fn can_push_down(shape: &VisibleTableSql, column: usize) -> bool {
    let column = &shape.columns[column];
    // A generated column is an expression, which could fail on a withheld row.
    let could_fail = column.declaration.generated && shape.row_filter.is_some();
    // Rows without a key, such as a view's, are told apart by counting, so all of them must be
    // read.
    let rows_are_counted = shape.stored_key.is_empty();
    !column.is_masked && !could_fail && !rows_are_counted
}
