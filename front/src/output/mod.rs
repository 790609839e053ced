//! What the front shows to people. The printing and escaping come from the console crate, which
//! unconfined code uses too. This module adds what needs the front's event loop: the spinner.

pub mod screen;

pub use shop_sql_console::{
    diagnostics, inert,
    printing::{CANNOT_START, FAILURE, SUCCESS, cannot_start, io_cause, print, say},
    table,
};

pub use self::screen::Printed;
