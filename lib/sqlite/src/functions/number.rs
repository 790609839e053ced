//! The SQL function `to_number()`, which reads a number that was written for people, such as
//! `$1,200.50`. Unlike `CAST`, it gives NULL for a text that is not wholly a number.

use rusqlite::{
    Connection, Result,
    functions::Context,
    types::{Value, ValueRef},
};

use super::arguments::{PURE_FUNCTION_FLAGS, SqlNumber, function_error};

/// The characters that can separate groups of digits under either decimal mark: a space, a
/// no-break space, a thin space, a narrow no-break space, and the two Swiss apostrophes.
const NEUTRAL_GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];
/// The most capital letters that can stand before a dollar sign to name its country, as in `US$`.
const MAX_COUNTRY_LETTERS: usize = 2;

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecimalMark {
    /// The mark of `1,200.50`.
    Point,
    /// The mark of `1.200,50`.
    Comma,
}

/// Registers the SQL function `to_number()` on a connection.
pub(super) fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("to_number", 1, PURE_FUNCTION_FLAGS, to_number)?;
    db.create_scalar_function("to_number", 2, PURE_FUNCTION_FLAGS, to_number)
}

/// The SQL function `to_number(x [, decimal_mark])`.
fn to_number(call: &mut Context) -> Result<Value> {
    let mark_argument = if call.len() > 1 { call.get_raw(1) } else { ValueRef::Text(b".") };
    let mark = match mark_argument {
        ValueRef::Text(b".") => DecimalMark::Point,
        ValueRef::Text(b",") => DecimalMark::Comma,
        _ => return Err(function_error("the decimal mark of to_number() is '.' or ','".into())),
    };
    Ok(match value_as_number(call.get_raw(0), mark) {
        Some(SqlNumber::Integer(integer)) => Value::Integer(integer),
        Some(SqlNumber::Real(real)) => Value::Real(real),
        None => Value::Null,
    })
}

/// Returns what `to_number()` gives for a SQL value. A stored number stays as it is, and a BLOB is
/// no number.
pub fn value_as_number(value: ValueRef, mark: DecimalMark) -> Option<SqlNumber> {
    match value {
        ValueRef::Integer(integer) => Some(SqlNumber::Integer(integer)),
        ValueRef::Real(real) => Some(SqlNumber::Real(real)),
        ValueRef::Text(bytes) => parse_number(str::from_utf8(bytes).ok()?, mark),
        ValueRef::Null | ValueRef::Blob(_) => None,
    }
}

/// Returns the number that all of `text` spells, as `to_number()` does.
///
/// It may have one currency sign, before or after it. It may have one sign, before or after a
/// leading currency sign, or else an accountant's brackets, which make it negative.
pub fn parse_number(text: &str, mark: DecimalMark) -> Option<SqlNumber> {
    let text = text.trim();
    let (is_negative, digits) = match without_currency_sign(text) {
        Some(signed) => split_sign(signed),
        None => {
            let (is_negative, unsigned) = split_sign(text);
            (is_negative, without_currency_sign(unsigned).unwrap_or(unsigned))
        }
    };
    let mut plain = without_grouping(digits, mark)?;
    if is_negative {
        plain.insert(0, '-');
    }
    if let Ok(integer) = plain.parse() {
        return Some(SqlNumber::Integer(integer));
    }
    let real: f64 = plain.parse().ok()?;
    real.is_finite().then_some(SqlNumber::Real(real))
}

/// Takes the sign or the brackets off a number. Returns whether it is negative, and the rest.
fn split_sign(text: &str) -> (bool, &str) {
    if let Some(bracketed) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        (true, bracketed.trim())
    } else if let Some(rest) = text.strip_prefix(['-', '\u{2212}']) {
        (true, rest)
    } else {
        (false, text.strip_prefix('+').unwrap_or(text))
    }
}

/// Takes one currency sign off the start or the end of a text. Returns `None` if it has none there.
fn without_currency_sign(text: &str) -> Option<&str> {
    let after_country = text.trim_start_matches(|letter: char| letter.is_ascii_uppercase());
    if text.len() - after_country.len() <= MAX_COUNTRY_LETTERS
        && let Some(rest) = after_country.strip_prefix('$')
    {
        return Some(rest.trim());
    }
    let rest = text.strip_prefix(is_currency_sign).or_else(|| text.strip_suffix(is_currency_sign));
    rest.map(str::trim)
}

/// Whether a character is the sign of a currency. The cent's is left out, since `50¢` beside `$2`
/// would be read as the greater amount.
pub fn is_currency_sign(character: char) -> bool {
    matches!(
        character,
        '$' | '£' | '¤' | '¥' | '֏' | '؋' | '৳' | '฿' | '៛' | '﷼' | '＄' | '￡' | '￥' | '￦'
    ) || ('\u{20a0}'..='\u{20c1}').contains(&character)
}

/// Rewrites a number without a sign for Rust's parser: with no groups, and with a decimal point.
/// Returns `None` if its whole part is not digits, plain or rightly grouped. The parser judges the
/// fraction and the exponent.
fn without_grouping(number: &str, mark: DecimalMark) -> Option<String> {
    let (decimal_mark, other_mark) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let (whole, rest) =
        number.split_at(number.find([decimal_mark, 'e', 'E']).unwrap_or(number.len()));
    if rest.contains(other_mark) {
        return None;
    }
    let rest = rest.replacen(decimal_mark, ".", 1);
    let Some(separator) = whole.chars().find(|character| !character.is_ascii_digit()) else {
        return Some(format!("{whole}{rest}"));
    };
    let is_separator = separator == other_mark || NEUTRAL_GROUP_SEPARATORS.contains(&separator);
    let groups: Vec<&str> = whole.split(separator).collect();
    (is_separator && are_digit_groups(&groups)).then(|| groups.concat() + &rest)
}

/// Whether `groups` are those of a whole number: in threes as in `1,000,000`, or in the Indian twos
/// before a last three, as in `10,00,000`.
fn are_digit_groups(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else { return false };
    let are_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    let have_width = |width: usize| {
        (1..=width).contains(&first.len()) && middle.iter().all(|group| group.len() == width)
    };
    // `0,125` can only be a fraction.
    are_digits && !first.starts_with('0') && last.len() == 3 && (have_width(3) || have_width(2))
}
