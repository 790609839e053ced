//! What the processes say to each other. Each direction of each channel has its own type, so a
//! process cannot even express a request that it is not entitled to make.
#![forbid(unsafe_code)]

pub mod call;
pub mod comparison;
pub mod failure;
pub mod findings;
pub mod frame;
pub mod invisible;
pub mod json;
pub mod policy;
pub mod replies;
pub mod review;
pub mod streaming;
pub mod supervision;
pub mod verification;
