//! Turns the values of a query's result into text for a person, alone or as an aligned table.

use shop_sql_messages::{
    failure::CUT_MARK,
    json::to_json,
    replies::{Cell, MAX_EXACT_INTEGER},
};

use crate::output::table::Table;

/// Returns a result's rows as a text table, in which the columns that hold only numbers and NULLs
/// are aligned to the right.
pub fn rows_as_text_table(column_names: &[String], rows: &[Vec<Cell>]) -> Table {
    let mut table = Table::new(column_names);
    add_rows_to_text_table(&mut table, rows);
    for column in 0..column_names.len() {
        if is_numeric_column(rows, column) {
            table.align_right(column);
        }
    }
    table
}

/// Appends a result's rows to a text table.
pub fn add_rows_to_text_table(table: &mut Table, rows: &[Vec<Cell>]) {
    for row in rows {
        table.row(row.iter().map(cell_as_text));
    }
}

/// Returns a result's value as a person reads it: NULL as `NULL`, a BLOB as `x'00ff'`, and a
/// truncated value with a marker at its end.
pub fn cell_as_text(cell: &Cell) -> String {
    let marker = |is_truncated: bool| if is_truncated { CUT_MARK } else { "" };
    match cell {
        Cell::Null => "NULL".into(),
        Cell::Integer(_) | Cell::Real(_) => to_json(cell),
        Cell::Text(text) => text.to_string(),
        Cell::CutText { text, truncated, .. } => format!("{text}{}", marker(*truncated)),
        Cell::Blob { blob, truncated, .. } => format!("x'{blob}{}'", marker(*truncated)),
    }
}

/// Whether every value at the position `column` in `rows` is a number or NULL.
fn is_numeric_column(rows: &[Vec<Cell>], column: usize) -> bool {
    rows.iter().filter_map(|row| row.get(column)).all(is_number_or_null)
}

/// Whether a result's value is a number or NULL. An integer that was sent as text, because it is
/// too large for a JSON number, counts as a number.
fn is_number_or_null(cell: &Cell) -> bool {
    match cell {
        Cell::Null | Cell::Integer(_) | Cell::Real(_) => true,
        Cell::Text(text) => {
            let Ok(integer) = text.parse::<i64>() else { return false };
            integer.unsigned_abs() > MAX_EXACT_INTEGER && integer.to_string() == *text
        }
        Cell::CutText { .. } | Cell::Blob { .. } => false,
    }
}
