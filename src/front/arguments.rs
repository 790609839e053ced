//! From a tool's arguments, as hosts really send them, to a call that a worker may be given.

use serde_json::{Map, Value};
use shop_sql_lexer::{gate, names::suggestion};
use shop_sql_wire::{
    call::{Argument, Call, Paging},
    failure::{Code, Failure, cut},
    policy::{Limits, NamedQuery, ParameterKind, Tool},
};

use super::tools::{FILTER, Field, INCLUDE_TOTAL, LIMIT, OFFSET, Offered, PAGING_ARGUMENTS, SQL, TABLE};

/// Beyond this, a JSON number with a fraction or an exponent may not be the integer that was meant.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

pub fn to_call(tool: Offered, arguments: &Value, limits: &Limits) -> Result<Call, Failure> {
    let given = Given(arguments.as_object().ok_or_else(|| malformed("arguments", "an object", arguments))?);
    let sql = || {
        let sql = given.required_text(&SQL)?;
        gate::admit(&sql, limits.max_sql_bytes)?;
        Ok(sql)
    };
    Ok(match tool {
        Offered::BuiltIn(Tool::ListTables) => {
            Call::ListTables { filter: given.text(&FILTER)?, offset: given.offset()? }
        }
        Offered::BuiltIn(Tool::GetDatabaseSchema) => {
            Call::DatabaseSchema { filter: given.text(&FILTER)?, offset: given.offset()? }
        }
        Offered::BuiltIn(Tool::DescribeTable) => {
            Call::DescribeTable { table: given.required_text(&TABLE)?, offset: given.offset()? }
        }
        Offered::BuiltIn(Tool::ProfileTable) => {
            Call::Profile { table: given.required_text(&TABLE)?, offset: given.offset()? }
        }
        Offered::BuiltIn(Tool::QueryDatabase) => Call::Query { sql: sql()?, paging: given.paging()? },
        Offered::BuiltIn(Tool::ExplainQuery) => Call::Explain { sql: sql()? },
        Offered::Named(name, query) => {
            Call::Named { name: name.into(), arguments: given.parameters(query)?, paging: given.paging()? }
        }
    })
}

struct Given<'a>(&'a Map<String, Value>);

impl Given<'_> {
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    fn read<T>(
        &self,
        field: &Field,
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        self.get(field.name)
            .map(|value| convert(value).ok_or_else(|| malformed(field.name, expected, value)))
            .transpose()
    }

    fn text(&self, field: &Field) -> Result<Option<String>, Failure> {
        self.read(field, "a string", |value| value.as_str().map(String::from))
    }

    fn required_text(&self, field: &Field) -> Result<String, Failure> {
        self.text(field)?.ok_or_else(|| missing(field.name))
    }

    fn offset(&self) -> Result<u64, Failure> {
        let natural = |value: &Value| u64::try_from(integer(value)?).ok();
        Ok(self.read(&OFFSET, "a whole number, 0 or more", natural)?.unwrap_or(0))
    }

    fn paging(&self) -> Result<Paging, Failure> {
        // The cast saturates, which is right for a value that is about to be clamped.
        let whole =
            |value: &Value| number(value).filter(|number| number.fract() == 0.0).map(|number| number as i64);
        Ok(Paging {
            limit: self.read(&LIMIT, "a whole number", whole)?,
            offset: self.offset()?,
            include_total: self.read(&INCLUDE_TOTAL, "true or false", boolean)?.unwrap_or(false),
        })
    }

    fn parameters(&self, query: &NamedQuery) -> Result<Vec<(String, Argument)>, Failure> {
        let known =
            query.params.keys().map(String::as_str).chain(PAGING_ARGUMENTS.iter().map(|field| field.name));
        if let Some(unknown) = self.0.keys().find(|name| known.clone().all(|known| known != *name)) {
            let (near, all) = (suggestion(unknown, known.clone()), known.collect::<Vec<_>>().join(", "));
            let failure =
                Code::InvalidArgument.because(format!("{unknown} is not an argument of this tool.{near}"));
            return Err(failure.hint(format!("Its arguments are: {all}.")));
        }
        let bind = query.params.iter().map(|(name, parameter)| {
            let value = self.get(name).or(parameter.default.as_ref()).ok_or_else(|| missing(name))?;
            let (expected, argument) = match parameter.kind {
                ParameterKind::String => {
                    ("a string", value.as_str().map(|text| Argument::String(text.into())))
                }
                ParameterKind::Integer => {
                    ("a whole number of at most 64 bits", integer(value).map(Argument::Integer))
                }
                ParameterKind::Boolean => ("true or false", boolean(value).map(Argument::Boolean)),
                ParameterKind::Number => {
                    let too_long_for_a_real =
                        integer(value).filter(|whole| whole.unsigned_abs() > MAX_EXACT as u64);
                    (
                        "a number",
                        too_long_for_a_real.map(Argument::Integer).or(number(value).map(Argument::Number)),
                    )
                }
            };
            Ok((name.clone(), argument.ok_or_else(|| malformed(name, expected, value))?))
        });
        bind.collect()
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

fn integer(value: &Value) -> Option<i64> {
    let from_real =
        || number(value).filter(|real| real.fract() == 0.0 && real.abs() < MAX_EXACT).map(|real| real as i64);
    value.as_i64().or_else(|| value.as_str()?.trim().parse().ok()).or_else(from_real)
}

fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.trim().to_ascii_lowercase().parse().ok())
}

fn missing(name: &str) -> Failure {
    Code::InvalidArgument.because(format!("The argument {name} is required."))
}

fn malformed(name: &str, expected: &str, value: &Value) -> Failure {
    Code::InvalidArgument.because(format!("{name} must be {expected}, not {}.", cut(&value.to_string(), 100)))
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
