//! Live hiding: puts the plan in force on a connection that has the real file.
//!
//! SQLite's authorizer cannot hide data: `USING` and `NATURAL` joins skip it. So the file is
//! attached under a reserved name that agent SQL may not contain, and a TEMP view, which SQLite
//! finds first, stands in front of every table that is not shown whole. A hidden column then has
//! no name by which to reach it. Where rows or their order could tell more, the view reads a gate.

mod gate;
mod gates;

pub use gates::{Gates, apply, reword_gate_step};
