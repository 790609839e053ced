//! Tells from a column's name and a sample of its values that it is not what it seems. A wrong guess
//! is worse than none, so ids, sizes, prices, phone numbers and postcodes must pass for what they are.

mod amounts;
mod date_text;
mod names;
mod sample;
mod times;
mod values;

pub use sample::{Sample, Spelling, Value, iso_separator};
use shop_sql_wire::replies::Storage;

pub fn judge(sample: &Sample) -> Option<Storage> {
    times::judge(sample)
        .or_else(|| date_text::judge(sample))
        .or_else(|| amounts::judge(sample))
        .or_else(|| values::judge(sample))
}

#[cfg(test)]
mod tests;
