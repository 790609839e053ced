//! Works out what each index can do for a request. Only the visible, unmasked columns at the start
//! of an index play a part.

use shop_sql_rules::plan::{SortTerm, VisibleTableSql, reserved_name_for};
use shop_sql_sqlite::catalog::{IndexOrigin, StoredIndex, is_built_in_collation};

use super::{
    condition::ConditionOperator,
    request::{RequestedSortColumn, ScanRequest, can_push_down},
};

/// How many rows SQLite itself expects an equality to match, where it has no statistics.
pub const ROWS_PER_EQUALITY: f64 = 10.0;
/// The share of a table's rows that one bound such as `x > 5` is expected to let through, where
/// there are no statistics.
pub const SHARE_OF_ROWS_PER_BOUND: f64 = 0.2;

/// The leading columns of a real index as far as they are visible and unmasked, or else a visible
/// rowid.
pub struct VisibleIndex {
    columns: Vec<VisibleIndexColumn>,
    /// Whether equalities on all of `columns` find at most one row.
    is_unique: bool,
    /// What a query plan calls the index. It is `None` where the name could tell of a withheld
    /// column.
    name_in_query_plan: Option<String>,
}

/// One column of an index that the agent may know of.
struct VisibleIndexColumn {
    /// The position of the column among the filtering table's columns.
    column: usize,
    /// The name of the collation by which the index sorts the column.
    collation: String,
    /// Whether the index has larger values first.
    descending: bool,
}

/// The direction in which an index is read.
#[derive(Clone, Copy, PartialEq)]
pub enum IndexDirection {
    Forwards,
    Backwards,
}

/// What one index can do for one request of SQLite's: which conditions narrow it, and whether it
/// gives the wanted order.
pub struct IndexSeek<'a> {
    index: &'a VisibleIndex,
    /// The positions, among the request's conditions, of those that narrow the part of the index
    /// that is read.
    pub conditions_used: Vec<usize>,
    /// How many of the index's leading columns the conditions hold to a single value.
    fixed_column_count: usize,
    /// How many rows the seek is expected to visit.
    pub estimated_rows: f64,
    /// The direction in which reading the index gives the requested order. It is `None` if neither
    /// direction does.
    pub direction_for_order: Option<IndexDirection>,
}

/// Lists the rowid and the indexes of a table, each as far as the agent may know of it.
pub fn visible_indexes(shape: &VisibleTableSql) -> Vec<VisibleIndex> {
    let mut indexes = Vec::new();
    let rowid =
        shape.columns.iter().position(|column| column.declaration.is_rowid && !column.is_masked);
    if let Some(column) = rowid {
        indexes.push(VisibleIndex {
            columns: vec![VisibleIndexColumn {
                column,
                collation: "BINARY".into(),
                descending: false,
            }],
            is_unique: true,
            name_in_query_plan: Some("INTEGER PRIMARY KEY".into()),
        });
    }
    for index in &shape.indexes {
        indexes.extend(visible_part_of_index(index, shape));
    }
    indexes
}

/// The leading columns of `index` that a filtering table may seek by, or `None` if there are none.
fn visible_part_of_index(index: &StoredIndex, shape: &VisibleTableSql) -> Option<VisibleIndex> {
    if index.partial || !index.columns.iter().all(|part| is_built_in_collation(&part.collation)) {
        return None;
    }
    let mut columns = Vec::new();
    for part in &index.columns {
        let Some(column) = shape.unmasked_column_position(part.name.as_deref()) else { break };
        if !can_push_down(shape, column) {
            break;
        }
        let collation = part.collation.clone();
        columns.push(VisibleIndexColumn { column, collation, descending: part.descending });
    }
    if columns.is_empty() {
        return None;
    }
    if columns.len() < index.columns.len() {
        return Some(VisibleIndex { columns, is_unique: false, name_in_query_plan: None });
    }
    let name = match index.origin {
        IndexOrigin::PrimaryKey if shape.without_rowid => "PRIMARY KEY".into(),
        _ => format!("INDEX {}", index.name),
    };
    Some(VisibleIndex { columns, is_unique: index.unique, name_in_query_plan: Some(name) })
}

impl IndexDirection {
    /// The direction in which to read an index column, so as to get the wanted one of ascending and
    /// descending.
    fn for_wanted_order(wanted_descending: bool, index_is_descending: bool) -> Self {
        if wanted_descending == index_is_descending { Self::Forwards } else { Self::Backwards }
    }
}

impl<'a> IndexSeek<'a> {
    /// Works out what `index` can do for `request`, on a table with about `table_rows` rows.
    pub fn new(
        index: &'a VisibleIndex,
        request: &ScanRequest,
        shape: &VisibleTableSql,
        table_rows: f64,
    ) -> Self {
        let mut seek = Self {
            index,
            conditions_used: Vec::new(),
            fixed_column_count: 0,
            estimated_rows: table_rows,
            direction_for_order: None,
        };
        seek.use_conditions(request, table_rows);
        seek.direction_for_order = seek.find_direction_for_order(&request.order, shape);
        seek
    }

    /// Narrows the seek by an equality on each leading column of the index, and then by bounds on
    /// the next column.
    fn use_conditions(&mut self, request: &ScanRequest, table_rows: f64) {
        let mut values_sought = 1.0;
        for (depth, column) in self.index.columns.iter().enumerate() {
            let find = |is_wanted| find_condition_on(column, request, is_wanted);
            if let Some(equality) = find(ConditionOperator::is_single_equality) {
                self.conditions_used.push(equality);
                if self.fixed_column_count == depth {
                    self.fixed_column_count += 1;
                }
            } else if let Some(list) = find(ConditionOperator::is_equality) {
                self.conditions_used.push(list);
                values_sought *= ROWS_PER_EQUALITY;
            } else {
                let lower = find(ConditionOperator::is_lower_bound);
                let upper = find(ConditionOperator::is_upper_bound);
                for bound in [lower, upper].into_iter().flatten() {
                    self.conditions_used.push(bound);
                    self.estimated_rows *= SHARE_OF_ROWS_PER_BOUND;
                }
                return;
            }
            let columns_used = depth + 1;
            let rows_per_value = if self.index.is_unique && columns_used == self.index.columns.len()
            {
                1.0
            } else {
                1.0 + ROWS_PER_EQUALITY / columns_used as f64
            };
            self.estimated_rows = (values_sought * rows_per_value).min(table_rows / 2.0);
        }
    }

    /// The direction in which reading the index gives the requested `order`, or `None` if neither
    /// does.
    fn find_direction_for_order(
        &self,
        order: &[RequestedSortColumn],
        shape: &VisibleTableSql,
    ) -> Option<IndexDirection> {
        let can_sort_by = |term: &RequestedSortColumn| {
            term.column < shape.columns.len() && can_push_down(shape, term.column)
        };
        if order.is_empty() || !order.iter().all(can_sort_by) {
            return None;
        }
        let (fixed, free) = self.index.columns.split_at(self.fixed_column_count);
        let is_fixed = |column: usize| fixed.iter().any(|part| part.column == column);
        let Some(first_term) = order.iter().find(|term| !is_fixed(term.column)) else {
            return Some(IndexDirection::Forwards);
        };
        // Only the first term needs the index, since SQLite sorts by the further terms within each
        // run of the first.
        let column = &shape.columns[first_term.column];
        match free.first() {
            Some(next)
                if next.column == first_term.column
                    && next.collation.eq_ignore_ascii_case(&column.collation) =>
            {
                Some(IndexDirection::for_wanted_order(first_term.descending, next.descending))
            }
            // Every index ends in the rowid, in ascending order.
            None if column.declaration.is_rowid => {
                Some(IndexDirection::for_wanted_order(first_term.descending, false))
            }
            _ => None,
        }
    }

    /// Whether the seek reads its index backwards.
    pub fn is_backwards(&self) -> bool {
        self.direction_for_order == Some(IndexDirection::Backwards)
    }

    /// The first sort terms of the filtering table's query: the requested order if this seek gives
    /// it, and then the order of the index as far as that is visible.
    pub fn sort_terms(&self, shape: &VisibleTableSql, request: &ScanRequest) -> Vec<SortTerm> {
        let sort_term = |column: usize, collation: &str, descending: bool| SortTerm {
            expression: format!("{} COLLATE {collation}", shape.columns[column].value_sql),
            descending,
        };
        let mut terms = Vec::new();
        if self.direction_for_order.is_some() {
            for &RequestedSortColumn { column, descending } in &request.order {
                terms.push(sort_term(column, &shape.columns[column].collation, descending));
            }
        }
        for part in &self.index.columns[self.fixed_column_count..] {
            let descending = part.descending != self.is_backwards();
            push_unless_sorted_by(&mut terms, sort_term(part.column, &part.collation, descending));
        }
        terms
    }

    /// The text that follows the table's name in a query plan, such as ` USING INDEX by_name
    /// (name=?)`.
    pub fn query_plan_text(&self, shape: &VisibleTableSql, request: &ScanRequest) -> String {
        let mut text = String::new();
        if let Some(name) = &self.index.name_in_query_plan {
            text += &format!(" USING {name}");
        }
        let mut conditions = Vec::new();
        for &position in &self.conditions_used {
            let condition = &request.conditions[position];
            let column_name = &shape.columns[condition.column].declaration.name;
            conditions.push(condition.to_query_plan_text(column_name));
        }
        if !conditions.is_empty() {
            text += &format!(" ({})", conditions.join(" AND "));
        }
        text
    }
}

/// The position of the request's first condition that has a wanted operator, and that is on an
/// index's `column` under the index's collation.
fn find_condition_on(
    column: &VisibleIndexColumn,
    request: &ScanRequest,
    is_wanted: fn(ConditionOperator) -> bool,
) -> Option<usize> {
    request.conditions.iter().position(|condition| {
        condition.column == column.column
            && is_wanted(condition.operator)
            && condition.collation.eq_ignore_ascii_case(&column.collation)
    })
}

/// Adds `term` to the end of an `ORDER BY`, unless an earlier term already sorts by the same
/// expression.
pub fn push_unless_sorted_by(order: &mut Vec<SortTerm>, term: SortTerm) {
    if !order.iter().any(|earlier| earlier.expression == term.expression) {
        order.push(term);
    }
}

/// Rewords a line of a query plan that reads a filtering table, so that it looks like SQLite's line
/// for an ordinary table. Returns `None` for any other line.
///
/// SQLite writes `SCAN filtering_table VIRTUAL TABLE INDEX 3:text`, in which the filtering table
/// has chosen the text.
pub fn reword_filtering_table_step(step: &str) -> Option<String> {
    let (_, after_prefix) = step.split_once(&format!(" {}", reserved_name_for("")))?;
    let (table, number_and_text) = after_prefix.split_once(" VIRTUAL TABLE INDEX ")?;
    let (_, text) = number_and_text.split_once(':')?;
    let has_conditions = text.contains("?)");
    let verb = if has_conditions { "SEARCH" } else { "SCAN" };
    Some(format!("{verb} {table}{text}"))
}
