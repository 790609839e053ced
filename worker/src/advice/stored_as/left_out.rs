//! Says which of a column's sampled values its conversion leaves out, by making them NULL.

use shop_sql_messages::{failure::truncate_with_mark, replies::ColumnEncoding};

use super::sample::{ColumnSample, SampledValue};

/// The most values that one note quotes.
const MAX_QUOTED_VALUES: usize = 3;
/// The most bytes of one value that a note quotes.
const MAX_QUOTED_BYTES: usize = 30;

/// Adds to a column's note the sampled values for which `becomes_null` holds, if there are any.
pub fn noting_left_out_values(
    mut storage: ColumnEncoding,
    sample: &ColumnSample,
    becomes_null: impl Fn(&SampledValue) -> bool,
) -> ColumnEncoding {
    let mut left_out: Vec<&SampledValue> =
        sample.values.iter().filter(|value| becomes_null(value)).collect();
    // To lose `'5+'` matters more than to lose `'NA'`, so it is quoted first.
    left_out.sort_by_key(|value| value.is_missing_marker());
    let mut quoted = Vec::new();
    for literal in left_out.into_iter().map(short_literal) {
        if !quoted.contains(&literal) {
            quoted.push(literal);
        }
    }
    if quoted.is_empty() {
        return storage;
    }
    let which = if !sample.covers_whole_column {
        "sampled values such as "
    } else if quoted.len() > MAX_QUOTED_VALUES {
        "values such as "
    } else {
        ""
    };
    quoted.truncate(MAX_QUOTED_VALUES);
    storage.add_note(&format!("The conversion gives NULL for {which}{}.", quoted.join(", ")));
    storage
}

/// Writes a value as SQL does, with a long text cut short.
fn short_literal(value: &SampledValue) -> String {
    match value {
        SampledValue::Integer(integer) => integer.to_string(),
        SampledValue::Real(real) => format!("{real:?}"),
        SampledValue::Text(text) => {
            format!("'{}'", truncate_with_mark(text, MAX_QUOTED_BYTES).replace('\'', "''"))
        }
        SampledValue::Blob(_) => "a BLOB".into(),
    }
}
