//! Cells as a person reads them.

use shop_sql_messages::{
    failure::CUT_MARK,
    json::to_json,
    replies::{Cell, MAX_EXACT_INTEGER},
};

use crate::output::table::Table;

/// With the columns of numbers aligned to the right.
pub fn table(columns: &[String], rows: &[Vec<Cell>]) -> Table {
    let mut table = Table::new(columns);
    add_rows(&mut table, rows);
    for column in 0..columns.len() {
        let mut cells = rows.iter().filter_map(|row| row.get(column));
        if cells.all(|cell| *cell == Cell::Null || is_number(cell)) {
            table.align_right(column);
        }
    }
    table
}

pub fn add_rows(table: &mut Table, rows: &[Vec<Cell>]) {
    for row in rows {
        table.row(row.iter().map(|cell| shown(cell, "NULL")));
    }
}

pub fn shown(cell: &Cell, null: &str) -> String {
    let mark = |truncated: bool| if truncated { CUT_MARK } else { "" };
    match cell {
        Cell::Null => null.into(),
        Cell::Integer(_) | Cell::Real(_) => to_json(cell),
        Cell::Text(text) => text.to_string(),
        Cell::CutText { text, truncated, .. } => format!("{text}{}", mark(*truncated)),
        Cell::Blob { blob, truncated, .. } => format!("x'{blob}{}'", mark(*truncated)),
    }
}

/// Also an integer that was too long to travel as a JSON number.
fn is_number(cell: &Cell) -> bool {
    match cell {
        Cell::Integer(_) | Cell::Real(_) => true,
        Cell::Text(text) => text
            .parse::<i64>()
            .is_ok_and(|n| n.unsigned_abs() > MAX_EXACT_INTEGER && n.to_string() == *text),
        Cell::Null | Cell::CutText { .. } | Cell::Blob { .. } => false,
    }
}
