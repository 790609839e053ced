//! The real binary, driven as hosts and people drive it. One test program, so that it links once.

mod agreement;
mod audit;
mod choosing_the_database;
mod confinement;
mod evidence;
mod faults;
mod findings;
mod generated;
mod hiding;
mod hints;
mod holdings;
mod hosts;
mod live;
mod named_queries;
mod non_interference;
mod pages;
mod released;
mod reviewing;
mod rules;
mod sample;
mod schema_tools;
mod sealing;
mod soak;
mod statements;
mod support;
mod terminal;
