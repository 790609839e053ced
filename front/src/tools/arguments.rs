//! The tools' arguments, and how each is read as hosts really send it.

use serde_json::{Map, Value};
use shop_sql_config::{Limits, NamedQuery, ParameterKind};
use shop_sql_ipc::argument::Argument;
use shop_sql_messages::{
    call::Paging,
    failure::{Code, Failure, cut},
};
use shop_sql_syntax::{admission, names::nearest};

use super::params;

/// Beyond this, a JSON number with a fraction or an exponent may not be the integer that was meant.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

pub struct Field {
    pub name: &'static str,
    pub kind: ParameterKind,
    pub required: bool,
    pub description: &'static str,
}

const fn optional(name: &'static str, kind: ParameterKind, description: &'static str) -> Field {
    Field { name, kind, required: false, description }
}

const fn required_text(name: &'static str, description: &'static str) -> Field {
    Field { name, kind: ParameterKind::String, required: true, description }
}

pub const SQL: Field = required_text("sql", "One SQLite SELECT, WITH … SELECT or VALUES");
pub const PARAMS: Field =
    optional("params", ParameterKind::String, "A JSON object of values for :name");
pub const TABLE: Field = required_text("table", "A table or view");
pub const TEXT: Field = required_text("text", "Plain text, without wildcards");
pub const ONLY_TABLE: Field = optional("table", ParameterKind::String, "Only this table or view");
pub const FILTER: Field = optional(
    "filter",
    ParameterKind::String,
    "Only tables with this text in their name or a column's",
);
pub const DATABASE: Field =
    optional("database", ParameterKind::String, "Only this database's tables");
pub const LIMIT: Field = optional("limit", ParameterKind::Integer, "Rows in the page");
pub const OFFSET: Field = optional("offset", ParameterKind::Integer, "The last reply's nextOffset");
pub const INCLUDE_TOTAL: Field =
    optional("includeTotal", ParameterKind::Boolean, "Count all rows, even if slow");
pub const PAGING_ARGUMENTS: &[Field] = &[LIMIT, OFFSET, INCLUDE_TOTAL];

/// The arguments of one call.
pub struct Given<'a> {
    values: &'a Map<String, Value>,
    limits: &'a Limits,
}

impl<'a> Given<'a> {
    pub fn new(arguments: &'a Value, limits: &'a Limits) -> Result<Self, Failure> {
        let values =
            arguments.as_object().ok_or_else(|| malformed("arguments", "an object", arguments))?;
        Ok(Self { values, limits })
    }

    pub fn sql(&self) -> Result<String, Failure> {
        let sql = self.required_text(&SQL)?;
        admission::admit(&sql, self.limits.max_sql_bytes)?;
        Ok(sql)
    }

    pub fn sql_and_params(&self) -> Result<(String, Vec<(String, Argument)>), Failure> {
        let sql = self.required_text(&SQL)?;
        let values = self.of(&PARAMS).map(params::read).transpose()?.unwrap_or_default();
        admission::admit_with_values(&sql, self.limits.max_sql_bytes, &values)?;
        Ok((sql, values))
    }

    /// Models write "null", and forms send "", for an argument that they mean to leave out.
    fn get(&self, name: &str, kind: ParameterKind) -> Option<&Value> {
        let says_nothing =
            |text: &str| text.trim().is_empty() || text.trim().eq_ignore_ascii_case("null");
        let is_absent = |value: &Value| {
            value.is_null()
                || kind != ParameterKind::String && value.as_str().is_some_and(says_nothing)
        };
        self.values.get(name).filter(|value| !is_absent(value))
    }

    fn of(&self, field: &Field) -> Option<&Value> {
        self.get(field.name, field.kind).filter(|value| field.required || *value != "")
    }

    fn read<T>(
        &self,
        field: &Field,
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        self.of(field)
            .map(|value| convert(value).ok_or_else(|| malformed(field.name, expected, value)))
            .transpose()
    }

    pub fn text(&self, field: &Field) -> Result<Option<String>, Failure> {
        self.read(field, "a string", |value| value.as_str().map(String::from))
    }

    pub fn required_text(&self, field: &Field) -> Result<String, Failure> {
        self.text(field)?.ok_or_else(|| missing(field.name))
    }

    pub fn offset(&self) -> Result<u64, Failure> {
        let natural = |value: &Value| u64::try_from(integer(value)?).ok();
        Ok(self.read(&OFFSET, "a whole number, 0 or more", natural)?.unwrap_or(0))
    }

    pub fn paging(&self) -> Result<Paging, Failure> {
        // The cast saturates, which is right for a value that is about to be clamped.
        let whole = |value: &Value| {
            number(value).filter(|number| number.fract() == 0.0).map(|number| number as i64)
        };
        Ok(Paging {
            limit: self.read(&LIMIT, "a whole number", whole)?,
            offset: self.offset()?,
            include_total: self.read(&INCLUDE_TOTAL, "true or false", boolean)?.unwrap_or(false),
        })
    }

    pub fn parameters(&self, query: &NamedQuery) -> Result<Vec<(String, Argument)>, Failure> {
        let known = query
            .params
            .keys()
            .map(String::as_str)
            .chain(PAGING_ARGUMENTS.iter().map(|field| field.name));
        // Ignoring a misspelt argument would answer another question, with the default in its place.
        let is_given = |name: &str| {
            self.get(name, query.params.get(name).map_or(ParameterKind::Integer, |own| own.kind))
                .is_some()
        };
        let left_out: Vec<&str> = known.clone().filter(|name| !is_given(name)).collect();
        for unknown in self
            .values
            .keys()
            .filter(|name| is_given(name) && known.clone().all(|known| known != *name))
        {
            if let Some(meant) = nearest(unknown, left_out.iter().copied()) {
                let all = known.clone().collect::<Vec<_>>().join(", ");
                let failure = Code::InvalidArgument.because(format!(
                    "{unknown} is not an argument of this tool. Did you mean {meant}?"
                ));
                return Err(failure.hint(format!("Its arguments are: {all}.")));
            }
        }
        let mut bound = Vec::new();
        for (name, parameter) in &query.params {
            let value = self
                .get(name, parameter.kind)
                .or(parameter.default.as_ref())
                .ok_or_else(|| missing(name))?;
            let argument = to_argument(parameter.kind, value)
                .map_err(|expected| malformed(name, expected, value))?;
            bound.push((name.clone(), argument));
        }
        Ok(bound)
    }
}

/// The error says what was expected.
fn to_argument(kind: ParameterKind, value: &Value) -> Result<Argument, &'static str> {
    match kind {
        ParameterKind::String => {
            value.as_str().map(|text| Argument::String(text.into())).ok_or("a string")
        }
        ParameterKind::Integer => {
            integer(value).map(Argument::Integer).ok_or("a whole number of at most 64 bits")
        }
        ParameterKind::Boolean => boolean(value).map(Argument::Boolean).ok_or("true or false"),
        ParameterKind::Number => match integer(value) {
            // A real would round it.
            Some(whole) if whole.unsigned_abs() > MAX_EXACT as u64 => Ok(Argument::Integer(whole)),
            _ => number(value).map(Argument::Number).ok_or("a number"),
        },
    }
}

fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
        .filter(|number| number.is_finite())
}

fn integer(value: &Value) -> Option<i64> {
    let from_real = || {
        number(value)
            .filter(|real| real.fract() == 0.0 && real.abs() < MAX_EXACT)
            .map(|real| real as i64)
    };
    value.as_i64().or_else(|| value.as_str()?.trim().parse().ok()).or_else(from_real)
}

fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.trim().to_ascii_lowercase().parse().ok())
}

fn missing(name: &str) -> Failure {
    Code::InvalidArgument.because(format!("The argument {name} is required."))
}

fn malformed(name: &str, expected: &str, value: &Value) -> Failure {
    Code::InvalidArgument
        .because(format!("{name} must be {expected}, not {}.", cut(&value.to_string(), 100)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn integers_are_read_in_any_spelling_but_never_rounded() {
        for (value, expected) in [
            (json!("20"), Some(20)),
            (json!(20.0), Some(20)),
            (json!(" 2e1 "), Some(20)),
            (json!("9007199254740993"), Some(9007199254740993)),
            (json!(9007199254740993.0), None),
            (json!("9223372036854775808"), None),
            (json!(20.5), None),
            (json!("NaN"), None),
            (json!(true), None),
        ] {
            assert_eq!(integer(&value), expected, "{value}");
        }
    }
}
