//! Compares the programs into which SQLite compiles two queries.
//!
//! Two queries with the same program mean the same, whatever their text. SQLite may change its
//! instructions in any release, and this comparison needs to know next to nothing about them.

use std::collections::HashSet;

use rusqlite::{Result, Statement};

use super::raw::lossy_text;

/// One instruction of SQLite's virtual machine, as a row of `EXPLAIN` gives it.
struct Instruction {
    opcode: String,
    /// The operands P1, P2 and P3, each of which can be the number of a cursor.
    numbers: [i64; 3],
    /// The operand P4, such as a literal, a function's name or a collation.
    text: Option<String>,
    /// The operand P5.
    flags: i64,
}

/// The instructions whose first operand is a cursor that they open.
const OPENING_OPCODES: [&str; 8] = [
    "OpenRead",
    "ReopenIdx",
    "OpenEphemeral",
    "OpenAutoindex",
    "OpenPseudo",
    "OpenDup",
    "SorterOpen",
    "VOpen",
];

/// The instructions whose P4 is only a label, which holds an alias or the number of a subquery.
const LABELLED_OPCODES: [&str; 2] = ["Explain", "BeginSubrtn"];

/// Returns whether two `EXPLAIN` statements list the same program, apart from the numbers of their
/// cursors. SQLite gives those out in another order for a view than for a subquery in its place.
pub fn list_same_program(one: &mut Statement, other: &mut Statement) -> Result<bool> {
    let (one, other) = (read_program(one)?, read_program(other)?);
    if one.len() != other.len() {
        return Ok(false);
    }
    let pairs = || one.iter().zip(&other);
    let matching_cursors: HashSet<(i64, i64)> = pairs()
        .filter(|(left, _)| OPENING_OPCODES.contains(&left.opcode.as_str()))
        .map(|(left, right)| (left.numbers[0], right.numbers[0]))
        .collect();
    let is_same_number = |(left, right)| left == right || matching_cursors.contains(&(left, right));
    Ok(pairs().all(|(left, right)| {
        (&left.opcode, &left.text, left.flags) == (&right.opcode, &right.text, right.flags)
            && left.numbers.into_iter().zip(right.numbers).all(is_same_number)
    }))
}

/// Reads all the rows of an `EXPLAIN` statement.
fn read_program(explain: &mut Statement) -> Result<Vec<Instruction>> {
    let mut program = Vec::new();
    let mut rows = explain.raw_query();
    while let Some(row) = rows.next()? {
        let opcode: String = row.get(1)?;
        let is_labelled = LABELLED_OPCODES.contains(&opcode.as_str());
        program.push(Instruction {
            opcode,
            numbers: [row.get(2)?, row.get(3)?, row.get(4)?],
            text: if is_labelled { None } else { lossy_text(row, 5) },
            flags: row.get(6)?,
        });
    }
    Ok(program)
}
