//! A gate: a virtual table in front of a restricted table or view.
//!
//! SQLite offers a virtual table only conditions of the form `column op value`. The gate adds those
//! on visible columns to a query of its own, with the row filter and the masks. So indexes work,
//! while the agent's expressions never meet a withheld row, and the gate alone sets the rows' order.

mod access;
mod condition;
mod cursor;
mod lookup;
mod module;

pub use cursor::Gate;
pub use module::register;
