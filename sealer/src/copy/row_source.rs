//! The SQL by which one table of the copy gets its rows, for any range of their keys.

use std::time::Duration;

use shop_sql_rules::plan::{MAX_COLUMNS, VisibleTableSql, order_by_clause, reserved_name_for};
use shop_sql_sqlite::{
    allowance,
    connection::{GuardedConnection, UNKNOWN_ORDER_COLLATION},
    error::Result,
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::names::quote_name;

use super::{
    row_key::{KeyRange, RowKey},
    table_definition::TableDefinition,
};

/// The alias of the copy's table in a query that also reads the source's table of the same name.
const COPY_ALIAS: &str = "shop_sql_source_held";
/// The row filter of a table whose rows are all visible.
const NO_FILTER: &str = "1";
/// How many columns one call of `max()` is given, since SQLite limits a function's arguments.
const COLUMNS_PER_FUNCTION_CALL: usize = 100;

/// Where one table of the copy gets its rows from.
pub struct RowSource {
    /// The copy's table, as a qualified name in SQL.
    pub target_table: String,
    /// The names of the columns that are written, quoted for SQL.
    pub columns: Vec<String>,
    /// How the visible rows are selected from the source database.
    pub selection: RowSelection,
}

/// How a table's visible rows are selected from the source database.
pub enum RowSelection {
    /// The rows have no visible key. This query gives all of them, and they are replaced together.
    WholeTable(String),
    /// The rows have a visible key, so any range of them can be selected and replaced.
    ByKey(Box<KeyedRows>),
}

/// The parts of a query for the visible rows of a table that has a visible key.
#[derive(Clone)]
pub struct KeyedRows {
    /// The query's result columns as SQL, with the masks applied.
    select_list_sql: String,
    /// The source database's table, as SQL.
    source_table: String,
    /// The policy's row filter, as SQL.
    row_filter_sql: String,
    /// The key that tells the copy's rows apart.
    pub key: RowKey,
    /// The key in whose order the source's table is stored and read. Slices are ranges of this key.
    read_order: RowKey,
    slicing: Slicing,
    /// Whether this selects no rows, and only finds the copy's keys that are no longer visible.
    pub finds_only_deletions: bool,
}

/// How the end of each slice of a table is found.
#[derive(Clone, Copy, PartialEq)]
enum Slicing {
    /// By counting the source table's rows, visible or not.
    ByAllRows,
    /// By counting the rows that pass the filter, which an index finds in order.
    ByVisibleRows,
    /// The whole table is one slice.
    OneSlice,
}

impl RowSource {
    /// The source of the rows of an ordinary table of the copy.
    pub fn for_table(definition: &TableDefinition) -> Self {
        let shape = definition.visible_table;
        let mut places = Vec::new();
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for (place, column) in shape.columns.iter().enumerate() {
            if definition.generating_expression(column).is_none() {
                places.push(place);
                columns.push(quote_name(&column.declaration.name));
                values.push(column.value_sql.clone());
            }
        }
        let rowid = shape.rowid_name.as_deref().map(RowKey::rowid);
        let shows_rowid =
            shape.columns.iter().any(|column| column.declaration.is_rowid && !column.is_masked);
        let mut key = definition.without_rowid_key.clone();
        if key.is_none() && shows_rowid {
            key = rowid.clone();
        }
        // A table without rules keeps its rowids, which a query or a full-text table may use.
        if let Some(rowid) = &rowid
            && key.is_none()
            && definition.restriction.is_none()
            && values.len() < MAX_COLUMNS
        {
            columns.push(rowid.column_list());
            values.push(rowid.column_list());
            key = Some(rowid.clone());
        }
        let has_known_order = |key: &RowKey| {
            key.parts.iter().all(|part| !part.collate_clause.contains(UNKNOWN_ORDER_COLLATION))
        };
        let selection = match key.filter(has_known_order) {
            Some(key) => RowSelection::ByKey(Box::new(KeyedRows {
                select_list_sql: values.join(", "),
                source_table: shape.from_clause.clone(),
                row_filter_sql: shape.row_filter.clone().unwrap_or_else(|| NO_FILTER.into()),
                read_order: rowid.unwrap_or_else(|| key.clone()),
                key,
                slicing: Slicing::ByAllRows,
                finds_only_deletions: false,
            })),
            None => RowSelection::WholeTable(whole_table_query(shape, &places, &columns, &values)),
        };
        Self { target_table: format!("main.{}", quote_name(&shape.name)), columns, selection }
    }

    /// The parts of the query for the table's rows, if the table has a visible key.
    pub fn keyed_rows(&self) -> Option<&KeyedRows> {
        match &self.selection {
            RowSelection::ByKey(keyed_rows) => Some(keyed_rows),
            RowSelection::WholeTable(_) => None,
        }
    }

    /// For each column of the table's key, its place in `columns`.
    pub fn places_of_key_columns(&self) -> Vec<usize> {
        let key_columns = self.keyed_rows().into_iter().flat_map(|rows| &rows.key.parts);
        key_columns
            .filter_map(|part| self.columns.iter().position(|name| *name == part.name))
            .collect()
    }

    /// A query for the keys of row number `row_limit` in the range and of the row after it. With
    /// `reads_every_value`, the query reads all the values of the rows on its way. Returns None if
    /// there is no need to run such a query.
    pub fn split_keys_query(
        &self,
        range: KeyRange,
        row_limit: u32,
        reads_every_value: bool,
    ) -> Option<String> {
        let rows = self.keyed_rows()?;
        let is_one_slice = rows.slicing == Slicing::OneSlice;
        // Even one slice must be scanned, if no other query would record the pages that it depends on.
        if is_one_slice && !rows.finds_only_deletions && !reads_every_value {
            return None;
        }
        let mut condition = match rows.slicing {
            Slicing::ByVisibleRows => rows.row_filter_sql.clone(),
            Slicing::ByAllRows | Slicing::OneSlice => NO_FILTER.into(),
        };
        if reads_every_value {
            // Each of these conditions is always true, and makes SQLite read the columns in it.
            for columns in self.columns.chunks(COLUMNS_PER_FUNCTION_CALL) {
                condition += &format!(" AND max(NULL, {}) IS NULL", columns.join(", "));
            }
        }
        let skipped_rows = if is_one_slice { i64::MAX } else { i64::from(row_limit) - 1 };
        let select = rows.select_in_range(&rows.read_order.column_list(), range, &condition);
        Some(format!("{select} LIMIT 2 OFFSET {skipped_rows}"))
    }

    /// A query for the rows that the copy should have in the range. A source that only finds
    /// deletions has no such query.
    pub fn visible_rows_query(&self, range: KeyRange) -> Option<String> {
        match &self.selection {
            RowSelection::WholeTable(select) => Some(select.clone()),
            RowSelection::ByKey(rows) if rows.finds_only_deletions => None,
            RowSelection::ByKey(rows) => {
                Some(rows.select_in_range(&rows.select_list_sql, range, &rows.row_filter_sql))
            }
        }
    }

    /// A query for the copy's rows in the range, each of which must be deleted unless
    /// `visible_rows_query` gives the very same row.
    pub fn copied_rows_query(&self, range: KeyRange) -> String {
        let select = format!(
            "SELECT {} FROM {} AS {COPY_ALIAS}",
            self.columns.join(", "),
            self.target_table
        );
        let Some(rows) = self.keyed_rows() else { return select + " NOT INDEXED" };
        let KeyedRows { source_table, row_filter_sql: filter, key, read_order, .. } = rows;
        let key_columns = key.column_list();
        let in_range = read_order.range_condition(range);
        let condition = if rows.finds_only_deletions {
            let copied_key = key.qualified_column_list(COPY_ALIAS);
            let is_visible = format!(
                "SELECT 1 FROM {source_table} WHERE ({key_columns}) = ({copied_key}) AND {filter}"
            );
            format!("{in_range} AND NOT EXISTS ({is_visible})")
        } else if rows.is_sliced_by_another_key() {
            format!(
                "({key_columns}) IN (SELECT {key_columns} FROM {source_table} WHERE {in_range})"
            )
        } else {
            in_range
        };
        format!("{select} WHERE {condition} ORDER BY {}", key.order_by_terms())
    }
}

/// A query for all the visible rows of a table without a visible key, in an order that tells nothing
/// about withheld data. `places` are those of the written `columns` among the shape's columns.
fn whole_table_query(
    shape: &VisibleTableSql,
    places: &[usize],
    columns: &[String],
    values: &[String],
) -> String {
    let values: Vec<&str> = values.iter().map(String::as_str).collect();
    if !shape.is_sorted_by_values {
        return shape.select_visible_rows(&values, &[], &shape.stored_key);
    }
    let sorted_columns: Vec<(usize, &str)> =
        places.iter().copied().zip(columns.iter().map(String::as_str)).collect();
    let order = order_by_clause(&shape.sort_terms_by_values(&sorted_columns));
    let name = quote_name(&reserved_name_for("rows"));
    let select = shape.select_visible_rows(&values, &[], &[]);
    // The OFFSET keeps SQLite from merging the two queries, so that it computes each mask once.
    format!(
        "WITH {name} ({}) AS ({select} LIMIT -1 OFFSET 0) SELECT * FROM {name}{order}",
        columns.join(", ")
    )
}

impl KeyedRows {
    /// Chooses how the table is divided into slices, from how SQLite would find its visible rows.
    pub fn choose_slicing(&mut self, connection: &GuardedConnection) -> Result<()> {
        let steps = self.outer_query_plan(connection)?;
        let first_loop =
            steps.iter().find(|step| step.starts_with("SEARCH") || step.starts_with("SCAN"));
        let uses_an_index = first_loop.is_some_and(|step| step.starts_with("SEARCH"));
        let needs_a_sort = steps.iter().any(|step| step.contains("TEMP B-TREE"));
        if !self.read_order.has_one_direction()
            || (uses_an_index && self.has_few_visible_rows(connection)?)
        {
            self.slicing = Slicing::OneSlice;
        } else if uses_an_index && !needs_a_sort {
            self.slicing = Slicing::ByVisibleRows;
        }
        Ok(())
    }

    /// The top-level steps of SQLite's plan for reading the visible rows in order. A table without
    /// a row filter is simply scanned, so no steps are given for it.
    fn outer_query_plan(&self, connection: &GuardedConnection) -> Result<Vec<String>> {
        if self.row_filter_sql == NO_FILTER {
            return Ok(Vec::new());
        }
        let Self {
            select_list_sql: values, source_table, row_filter_sql: filter, read_order, ..
        } = self;
        let sql = format!(
            "EXPLAIN QUERY PLAN SELECT {values} FROM {source_table} WHERE {filter} ORDER BY {}",
            read_order.order_by_terms()
        );
        let steps = connection.query_as_server(&sql, |step| {
            let parent: i64 = step.get(1)?;
            let detail: String = step.get(3).unwrap_or_default();
            Ok((parent == 0).then_some(detail))
        })?;
        Ok(steps.into_iter().flatten().collect())
    }

    /// Whether finding all the visible rows costs less than a hundredth of a scan of the database,
    /// as it does for a small tenant.
    fn has_few_visible_rows(&self, connection: &GuardedConnection) -> Result<bool> {
        let pages = connection
            .query_number_as_server(&format!("PRAGMA {RESERVED_SCHEMA}.page_count"))?
            as u64;
        let thousands_of_instructions = 20 + pages / 250;
        let sql =
            format!("SELECT count(*) FROM {} WHERE {}", self.source_table, self.row_filter_sql);
        let count = allowance::run_with_time_and_tick_limit(
            Duration::from_secs(60),
            thousands_of_instructions,
            || connection.query_number_as_server(&sql),
        );
        Ok(count.is_ok())
    }

    /// Whether slices are ranges of the source's rowid, while the copy stores the rows by another key.
    fn is_sliced_by_another_key(&self) -> bool {
        self.key != self.read_order && self.slicing != Slicing::OneSlice
    }

    /// A second selection that finds the copy's keys which are no longer visible, if this one cannot.
    /// The copy does not have the source's rowids, so a slice of those cannot tell which rows it had.
    pub fn deletion_finder(&self) -> Option<Self> {
        if !self.is_sliced_by_another_key() {
            return None;
        }
        let slicing =
            if self.key.has_one_direction() { Slicing::ByAllRows } else { Slicing::OneSlice };
        Some(Self {
            read_order: self.key.clone(),
            slicing,
            finds_only_deletions: true,
            ..self.clone()
        })
    }

    /// A query for `values` of the source's rows in the range that meet `condition`, in their stored order.
    fn select_in_range(&self, values: &str, range: KeyRange, condition: &str) -> String {
        // Through any other index than the table's own, each slice would read and sort the whole table.
        let scans_the_table = self.slicing == Slicing::ByAllRows && !self.finds_only_deletions;
        let index_clause = if scans_the_table { " NOT INDEXED" } else { "" };
        format!(
            "SELECT {values} FROM {}{index_clause} WHERE {} AND {condition} ORDER BY {}",
            self.source_table,
            self.read_order.range_condition(range),
            self.read_order.order_by_terms()
        )
    }
}
