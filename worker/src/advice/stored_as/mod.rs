//! Tells from a column's name and a sample of its values that it is not what it seems. A wrong guess
//! is worse than none, so ids, sizes, prices, phone numbers and postcodes must pass for what they are.

mod amounts;
mod date_text;
mod names;
mod sample;
mod times;
mod values;

pub use sample::{Sample, Shape, Value, truth_of};
use shop_sql_messages::replies::Storage;

#[derive(Default)]
pub struct Judgement {
    pub storage: Option<Storage>,
    /// That of all its values, apart from stand-ins for none.
    pub shape: Shape,
    /// The table has rows, and those of the sample all hold NULL.
    pub seems_null: bool,
    /// The keys of its JSON objects, the commonest first.
    pub json_keys: Vec<String>,
}

/// The sample is of so many `rows`.
pub fn judgement(sample: &Sample, rows: usize) -> Judgement {
    Judgement {
        storage: judge(sample),
        shape: sample.shape(),
        seems_null: rows > 0 && sample.values.is_empty(),
        json_keys: values::json_keys(sample),
    }
}

fn judge(sample: &Sample) -> Option<Storage> {
    times::judge(sample)
        .or_else(|| date_text::judge(sample))
        .or_else(|| date_text::judge_iso(sample))
        .or_else(|| amounts::judge(sample))
        .or_else(|| values::judge(sample))
}

#[cfg(test)]
mod tests;
