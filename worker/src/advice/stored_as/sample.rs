//! A sample of one column's values, and what every detector of unusual storage needs to work on it.

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_sqlite::functions::{
    arguments::SqlNumber,
    number::{DecimalMark, parse_number},
};
use shop_sql_syntax::names::quote_if_needed;

/// The texts that people and programs write where there is no value, in lower case.
const MISSING_VALUE_MARKERS: &[&str] =
    &["", "na", "n/a", "nan", "null", "none", "nil", "-", "--", "?", "unknown", "\\n"];

/// One value other than NULL that was read from a column, in the storage class that SQLite gave it.
pub enum SampledValue {
    /// A value of SQLite's storage class `INTEGER`.
    Integer(i64),
    /// A value of SQLite's storage class `REAL`.
    Real(f64),
    /// A value of SQLite's storage class `TEXT`. Bytes that are not UTF-8 have been replaced.
    Text(String),
    /// A value of SQLite's storage class `BLOB`.
    Blob(Vec<u8>),
}

/// One column's name and declared type, and some of its values.
pub struct ColumnSample {
    /// The name of the sampled column, without quotes.
    pub column_name: String,
    /// The type that the schema declares for the column, such as `DATETIME`. It may be empty.
    pub declared_type: String,
    /// The values that were read from the column, without the NULLs.
    pub values: Vec<SampledValue>,
    /// Whether the sample was taken from every row of the table.
    pub covers_whole_column: bool,
}

impl SampledValue {
    /// Whether this value is a text such as `''` or `N/A`, which stands for a missing value.
    pub fn is_missing_marker(&self) -> bool {
        let Self::Text(text) = self else { return false };
        MISSING_VALUE_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text.trim()))
    }

    /// Whether SQLite stores this value as an `INTEGER` or a `REAL`.
    pub fn is_stored_as_number(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Real(_))
    }

    /// Returns this value as a number. A text counts too, if all of it is a plain number.
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Integer(integer) => Some(*integer as f64),
            Self::Real(real) => Some(*real),
            Self::Text(text) if has_plain_number_syntax(text.trim()) => text.trim().parse().ok(),
            Self::Text(_) | Self::Blob(_) => None,
        }
    }

    /// Returns what the SQL function `to_number()` gives for this value.
    pub fn to_number(&self, mark: DecimalMark) -> Option<f64> {
        match self {
            Self::Text(text) => parse_number(text, mark).map(SqlNumber::as_real),
            _ => self.as_number(),
        }
    }

    /// Returns this value's text, if SQLite stores the value as `TEXT`.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl ColumnSample {
    /// Returns the column's name as it is typed in SQL, with quotes if it needs them.
    pub fn column_sql(&self) -> String {
        quote_if_needed(&self.column_name)
    }

    /// Returns the sampled values, without texts such as `N/A` that stand for a missing value.
    pub fn present_values(&self) -> Vec<&SampledValue> {
        self.values.iter().filter(|value| !value.is_missing_marker()).collect()
    }

    /// Whether the column is certain to hold no text such as `N/A` that stands for a missing value.
    /// Only a sample of the whole column can show that.
    pub fn has_no_missing_markers(&self) -> bool {
        self.covers_whole_column && !self.values.iter().any(SampledValue::is_missing_marker)
    }
}

/// Whether a text has only digits, points and minus signs, up to any exponent with a sign. Rust's
/// parser alone would also take `inf`, the `+` of a phone number, and the hex `12e45` for numbers.
fn has_plain_number_syntax(text: &str) -> bool {
    let mantissa = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) if exponent.starts_with(['+', '-']) => mantissa,
        _ => text,
    };
    mantissa.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte))
}

/// Describes a column's storage together with the one SQL expression that converts the column.
pub fn storage_with_conversion(kind: ColumnEncodingKind, conversion_sql: String) -> ColumnEncoding {
    ColumnEncoding { kind, sql: Some(conversion_sql), note: None }
}

/// Describes a column's storage that can be read in more than one way. A wrong guess is worse than
/// none, so there is no conversion, and `note` gives the readings.
pub fn ambiguous_storage(kind: ColumnEncodingKind, note: String) -> ColumnEncoding {
    ColumnEncoding { kind, sql: None, note: Some(note) }
}

/// Whether `count` is at least nine tenths of `total`, and not 0. Real data has stray values, so a
/// detector does not demand that all values fit.
pub fn is_nearly_all(count: usize, total: usize) -> bool {
    count > 0 && count * 10 >= total * 9
}
