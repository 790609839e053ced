//! What crosses a pipe or a socket between the processes. `supervision` holds all that the supervisor reads and
//! writes. The other modules are for the front and its workers.
#![forbid(unsafe_code)]

pub mod call;
pub mod comparison;
pub mod csv;
pub mod failure;
pub mod findings;
pub mod invisible;
pub mod json;
pub mod replies;
pub mod review;
pub mod streaming;
