//! Turns the values of a query's result into text for a person, alone or as an aligned table.

use shop_sql_messages::{
    failure::TRUNCATION_MARK,
    json::to_json,
    replies::{MAX_EXACT_INTEGER, ResultCell},
};

use crate::output::table::TextTable;

/// Returns a result's rows as a text table, in which the columns that hold only numbers and NULLs
/// are aligned to the right.
pub fn rows_as_text_table(column_names: &[String], rows: &[Vec<ResultCell>]) -> TextTable {
    let mut table = TextTable::new(column_names);
    add_rows_to_text_table(&mut table, rows);
    for column in 0..column_names.len() {
        if is_numeric_column(rows, column) {
            table.align_right(column);
        }
    }
    table
}

/// Appends a result's rows to a text table.
pub fn add_rows_to_text_table(table: &mut TextTable, rows: &[Vec<ResultCell>]) {
    for row in rows {
        table.add_row(row.iter().map(cell_as_text));
    }
}

/// Returns a result's value as a person reads it: NULL as `NULL`, a BLOB as `x'00ff'`, and a
/// truncated value with a marker at its end.
pub fn cell_as_text(cell: &ResultCell) -> String {
    let marker = |is_truncated: bool| if is_truncated { TRUNCATION_MARK } else { "" };
    match cell {
        ResultCell::Null => "NULL".into(),
        ResultCell::Integer(_) | ResultCell::Real(_) => to_json(cell),
        ResultCell::Text(text) => text.to_string(),
        ResultCell::TruncatedText { text, truncated, .. } => {
            format!("{text}{}", marker(*truncated))
        }
        ResultCell::Blob { blob, truncated, .. } => format!("x'{blob}{}'", marker(*truncated)),
    }
}

/// Whether every value at the position `column` in `rows` is a number or NULL.
fn is_numeric_column(rows: &[Vec<ResultCell>], column: usize) -> bool {
    rows.iter().filter_map(|row| row.get(column)).all(is_number_or_null)
}

/// Whether a result's value is a number or NULL. An integer that was sent as text, because it is
/// too large for a JSON number, counts as a number.
fn is_number_or_null(cell: &ResultCell) -> bool {
    match cell {
        ResultCell::Null | ResultCell::Integer(_) | ResultCell::Real(_) => true,
        ResultCell::Text(text) => {
            let Ok(integer) = text.parse::<i64>() else { return false };
            integer.unsigned_abs() > MAX_EXACT_INTEGER && integer.to_string() == *text
        }
        ResultCell::TruncatedText { .. } | ResultCell::Blob { .. } => false,
    }
}
