//! What people are shown, and the exit status.

pub mod diagnostics;
pub mod inert;
mod printing;
pub mod screen;
pub mod table;

pub use self::printing::{
    CANNOT_START, FAILURE, Printed, SUCCESS, cannot_start, io_cause, print, say,
};
