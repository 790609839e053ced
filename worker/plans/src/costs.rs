//! Rough costs, in SQLite's instructions, by which a private index or a cache is judged.

use shop_sql_sqlite::allowance::INSTRUCTIONS_PER_TICK;

/// The cost of one row of a scan.
pub const SCANNED_ROW_COST: f64 = 4.0;
/// The cost of one look-up in a private index, apart from the rows that it finds.
pub const LOOK_UP_COST: f64 = 50.0;
/// The cost of each row that such a look-up finds.
pub const FOUND_ROW_COST: f64 = 20.0;
/// The cost of asking a subquery's cache for one outer row.
pub const CACHE_COST: f64 = 40.0;

/// Converts a number of SQLite's instructions into whole ticks, the unit in which a trial is limited.
pub fn ticks_of(instructions: f64) -> u64 {
    (instructions / f64::from(INSTRUCTIONS_PER_TICK)) as u64
}
