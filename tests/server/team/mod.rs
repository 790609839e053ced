//! The team service.

mod bad_input;
mod callers;
mod containment;
mod files;
mod lifetimes;
mod load;
mod service;
mod signed;
mod surroundings;
mod tenant_files;
mod unix;
mod warm_copies;
