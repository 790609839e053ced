//! One column's name, and some of its values.

use shop_sql_messages::replies::{Storage, StorageKind};
use shop_sql_syntax::names::typed;

/// What people and programs write where there is no value.
const STAND_INS: &[&str] =
    &["", "na", "n/a", "nan", "null", "none", "nil", "-", "--", "?", "unknown", "\\n"];

pub enum Value {
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

pub struct Sample {
    pub name: String,
    pub declared_type: String,
    /// Without the NULLs.
    pub values: Vec<Value>,
    /// They are all that the column has.
    pub is_whole: bool,
}

/// What kind of value a column or an expression has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Unknown,
    /// It may be whole.
    Number,
    Real,
    Text,
    /// ISO text without a time.
    Day,
    /// ISO text with this `T` or space after its date.
    Time(u8),
}

impl Value {
    pub fn is_stand_in(&self) -> bool {
        matches!(self, Self::Text(text) if STAND_INS.iter().any(|word| word.eq_ignore_ascii_case(text.trim())))
    }

    /// Text counts too, if all of it is a plain number.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Integer(integer) => Some(*integer as f64),
            Self::Real(real) => Some(*real),
            Self::Text(text) if is_spelt_as_a_number(text.trim()) => text.trim().parse().ok(),
            Self::Text(_) | Self::Blob(_) => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl Sample {
    /// As it is written in SQL.
    pub fn column(&self) -> String {
        typed(&self.name)
    }

    pub fn real_values(&self) -> Vec<&Value> {
        self.values.iter().filter(|value| !value.is_stand_in()).collect()
    }

    /// Whether no value is a stand-in, and none can be among those that were not read.
    pub fn is_clean(&self) -> bool {
        self.is_whole && !self.values.iter().any(Value::is_stand_in)
    }

    /// That of most of its values.
    pub fn shape(&self) -> Shape {
        let shape = |value: &Value| match value {
            Value::Integer(_) | Value::Real(_) => Shape::Number,
            Value::Text(text) => Shape::of_text(text),
            Value::Blob(_) => Shape::Unknown,
        };
        let mut all: Vec<Shape> = self.real_values().into_iter().map(shape).collect();
        // One time among days is enough to be compared wrongly.
        let time = all.iter().copied().find(|shape| matches!(shape, Shape::Time(_)));
        all.iter_mut()
            .filter(|shape| shape.is_a_date())
            .for_each(|shape| *shape = time.unwrap_or(Shape::Day));
        let is_usual =
            |one: &&Shape| are_most(all.iter().filter(|other| other == one).count(), all.len());
        all.iter().take(10).find(is_usual).copied().unwrap_or_default()
    }
}

impl Shape {
    pub fn of_text(text: &str) -> Self {
        let is_day =
            matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9']);
        iso_separator(text).map_or(if is_day { Self::Day } else { Self::Text }, Self::Time)
    }

    pub fn is_a_date(self) -> bool {
        matches!(self, Self::Day | Self::Time(_))
    }

    pub fn is_a_number(self) -> bool {
        matches!(self, Self::Number | Self::Real)
    }
}

/// What a word means as a boolean.
pub fn truth_of(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["t", "true", "y", "yes"]);
    (is_true || is_among(["f", "false", "n", "no"])).then_some(is_true)
}

/// Rust would also take `inf`, the `+` of a phone number, and the hex `12e45`.
fn is_spelt_as_a_number(text: &str) -> bool {
    let mantissa =
        text.split_once(['e', 'E']).filter(|(_, exponent)| exponent.starts_with(['+', '-']));
    let mantissa = mantissa.map_or(text, |(mantissa, _)| mantissa);
    mantissa.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte))
}

pub fn iso_separator(text: &str) -> Option<u8> {
    match text.as_bytes() {
        [
            b'0'..=b'9',
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            separator @ (b'T' | b' '),
            _,
            _,
            b':',
            ..,
        ] => Some(*separator),
        _ => None,
    }
}

pub fn read_by(kind: StorageKind, sql: String) -> Storage {
    Storage { kind, sql: Some(sql), note: None }
}

/// A wrong guess is worse than none, so the note gives the readings and there is no SQL.
pub fn in_doubt(kind: StorageKind, note: String) -> Storage {
    Storage { kind, sql: None, note: Some(note) }
}

/// Nine in ten, since real data has strays.
pub fn are_most(some: usize, all: usize) -> bool {
    some > 0 && some * 10 >= all * 9
}
