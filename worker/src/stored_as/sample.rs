//! One column's name, and some of its values.

use shop_sql_lexer::names::typed;
use shop_sql_wire::replies::{Storage, StorageKind};

use crate::sensitive::words;

/// What people and programs write where there is no value.
const STAND_INS: &[&str] = &["", "na", "n/a", "nan", "null", "none", "nil", "-", "--", "?", "unknown", "\\n"];
const TIME_WORDS: &str = "at on ts dt utc epoch when since until created updated modified deleted accessed added expires expiry expiration
    expire seen visit visited start started end ended finished completed due mod crt born birth dob day stamp sent received published last next login";
const OTHER_WORDS: &str = "id ids pk key size bytes length count total sum price amount cents balance phone mobile fax tel zip zipcode postcode
    postal code number no num hash crc checksum seed duration elapsed timeout interval offset version serial sku isbn ean upc ssn account port ip ref address views";
/// They hold `time` or `date`, and are neither.
const NO_TIMES: &str =
    "runtime lifetime uptime downtime overtime timeout timezone sentiment candidate validate mandate";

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

impl Value {
    pub fn is_stand_in(&self) -> bool {
        matches!(self, Self::Text(text) if STAND_INS.iter().any(|word| word.eq_ignore_ascii_case(text.trim())))
    }

    /// Of text too, if all of it is a plain number.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Integer(integer) => Some(*integer as f64),
            Self::Real(real) => Some(*real),
            Self::Text(text)
                if text.trim().bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte)) =>
            {
                text.trim().parse().ok()
            }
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

    /// The `T` or the space after the date, if all of its values are ISO times with the same one.
    pub fn iso_separator(&self) -> Option<u8> {
        let mut all = self.values.iter().map(|value| iso_separator(value.text()?));
        let first = all.next()??;
        all.all(|other| other == Some(first)).then_some(first)
    }

    /// As in `file_size`, `zip_code` or `last_visit_id`.
    pub fn is_named_as_something_else(&self) -> bool {
        let mut all = words(&self.name);
        let counts = all.len() > 1 && ["bytes", "num", "count", "total"].contains(&all[0].as_str());
        let last = all.pop().unwrap_or_default();
        let is_an_id = last.ends_with("id")
            && !["paid", "valid", "void", "laid"].iter().any(|word| last.ends_with(word));
        let is_joined = ["size", "phone", "number", "code", "duration", "uuid", "guid"]
            .iter()
            .any(|ending| last.ends_with(ending));
        counts || is_an_id || is_joined || OTHER_WORDS.split_whitespace().any(|word| word == last)
    }

    pub fn is_named_as_a_time(&self) -> bool {
        let says_so =
            |text: &str| ["time", "date"].iter().any(|part| text.to_ascii_lowercase().contains(part));
        let has_word =
            words(&self.name).iter().any(|word| TIME_WORDS.split_whitespace().any(|known| known == word));
        says_so(&self.declared_type)
            || (words(&self.name)
                .iter()
                .any(|word| says_so(word) && !NO_TIMES.split(' ').any(|other| other == word))
                || has_word)
                && !self.is_named_as_something_else()
    }
}

pub fn iso_separator(text: &str) -> Option<u8> {
    match text.as_bytes() {
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, separator @ (b'T' | b' '), _, _, b':', ..] => {
            Some(*separator)
        }
        _ => None,
    }
}

pub fn read_by(kind: StorageKind, sql: String) -> Storage {
    Storage { kind, sql: Some(sql), note: None }
}

/// Nine in ten, since real data has strays.
pub fn are_most(some: usize, all: usize) -> bool {
    some > 0 && some * 10 >= all * 9
}
