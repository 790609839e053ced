//! From values and errors to the bytes that the front gets.

pub mod cells;
pub mod failure;
pub mod fitting;
pub mod pipe;
pub mod relationships;
pub mod row_text;
