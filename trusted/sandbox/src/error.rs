//! Errors that name the step of confinement that failed.

use std::{fmt::Display, io};

pub fn failed<E: Display>(step: &'static str) -> impl Fn(E) -> io::Error {
    move |cause| io::Error::other(format!("cannot {step}: {cause}"))
}
