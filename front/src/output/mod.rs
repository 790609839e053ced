//! What the front shows to people. The printing and escaping come from the console crate, which
//! unconfined code uses too. This module adds what needs the front's event loop: the spinner.

pub mod screen;

pub use shop_sql_console::{
    diagnostics, inert,
    printing::{
        EXIT_CANNOT_START, EXIT_FAILURE, EXIT_SUCCESS, describe_io_error, print_message,
        print_result, report_cannot_start,
    },
    table,
};

pub use self::screen::CommandResult;
