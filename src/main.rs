//! One binary, three roles. `supervisor` is the launched process, `front` speaks to the host or
//! the terminal, and the `worker` crate holds the database. `roles` says what each may do.

mod cli;
mod config;
mod front;
mod roles;
mod supervisor;
mod terminal_text;
mod verify;

/// A binary has one allocator, so the choice is made here. In every process but a worker it is the system's.
#[global_allocator]
static ALLOCATOR: shop_sql_worker::ReportingAllocator = shop_sql_worker::ReportingAllocator;

fn main() {
    shop_sql_sandbox::process::exit(cli::run())
}
