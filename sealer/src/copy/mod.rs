//! Writes what the plan shows into an empty database, and keeps that copy up to date. Every `CREATE` statement is
//! written anew, since the stored ones can name what is withheld.
//!
//! Each table is copied in **slices** of its key, and each slice notes the pages that its queries read, of the
//! database and of the copy. A slice is a pure function of those pages: if none has changed, neither has the slice.
//! That covers overflow pages, indexes and rules that read other tables, with no knowledge of b-trees or of the rules.
//!
//! - Tables are brought up to date in the order of their rules, and on one snapshot. So a row is written only if it is
//!   visible in some committed state.
//! - Only rows that differ are written, so a change to withheld data leaves the copy's bytes as they are.
//! - On any doubt the copy is made anew.

mod definition;
mod feed;
mod layout;
mod lookups;
mod manifest;
mod schema_rows;
mod sealer;
mod setbacks;
mod slices;
mod unit;
mod updating;

pub use sealer::Sealer;
