//! Makes errors that name the step of confinement that failed.

use std::{fmt::Display, io};

/// Returns a function for `map_err`, which turns a cause into the error "cannot STEP: CAUSE".
pub fn step_failed<E: Display>(step: &'static str) -> impl Fn(E) -> io::Error {
    move |cause| io::Error::other(format!("cannot {step}: {cause}"))
}
