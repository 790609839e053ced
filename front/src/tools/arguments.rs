//! Reads and checks the arguments of one tool call, in the forms in which hosts and models really
//! send them.

use serde_json::{Map, Value};
use shop_sql_config::{NamedQuery, ParameterKind, PolicyLimits};
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::{
    call::PagingArguments,
    failure::{CallFailure, FailureCode},
};
use shop_sql_syntax::{admission, names::nearest_name};

use super::{
    argument_specs::{
        INCLUDE_TOTAL_ARGUMENT, LIMIT_ARGUMENT, OFFSET_ARGUMENT, PAGING_ARGUMENTS, PARAMS_ARGUMENT,
        SQL_ARGUMENT, ToolArgumentSpec,
    },
    json_values::{
        json_to_bool, json_to_exact_integer, json_to_saturated_integer, json_to_sql_argument,
        quote_json_in_error,
    },
    sql_params::parse_sql_params,
};

/// The arguments that a caller sent with one tool call, with methods that read each one as its
/// type.
pub struct ToolCallArguments<'a> {
    values_by_name: &'a Map<String, Value>,
    limits: &'a PolicyLimits,
}

impl<'a> ToolCallArguments<'a> {
    /// Wraps the `arguments` of a tool call. Fails if they are not a JSON object.
    pub fn new(arguments: &'a Value, limits: &'a PolicyLimits) -> Result<Self, CallFailure> {
        let Some(values_by_name) = arguments.as_object() else {
            return Err(wrong_type_failure("arguments", "an object", arguments));
        };
        Ok(Self { values_by_name, limits })
    }

    /// Returns the argument `sql`, after checking that it is one read-only query within the
    /// policy's limit on length.
    pub fn checked_sql(&self) -> Result<String, CallFailure> {
        let sql = self.required_string(&SQL_ARGUMENT)?;
        admission::admit(&sql, self.limits.max_sql_bytes)?;
        Ok(sql)
    }

    /// Returns the argument `sql` and the named values from the argument `params`. Checks that the
    /// SQL is one read-only query whose placeholders match those values.
    pub fn checked_sql_and_params(
        &self,
    ) -> Result<(String, Vec<(String, ParameterValue)>), CallFailure> {
        let sql = self.required_string(&SQL_ARGUMENT)?;
        let values = match self.value_of_built_in_argument(&PARAMS_ARGUMENT) {
            Some(params) => parse_sql_params(params)?,
            None => Vec::new(),
        };
        admission::admit_with_values(&sql, self.limits.max_sql_bytes, &values)?;
        Ok((sql, values))
    }

    /// Returns a string argument, or `None` if the caller left it out. Fails if the argument has
    /// another type.
    pub fn optional_string(&self, spec: &ToolArgumentSpec) -> Result<Option<String>, CallFailure> {
        self.convert_argument(spec, "a string", |value| value.as_str().map(String::from))
    }

    /// Returns a string argument. Fails if the caller left it out, or if it has another type.
    pub fn required_string(&self, spec: &ToolArgumentSpec) -> Result<String, CallFailure> {
        self.optional_string(spec)?.ok_or_else(|| missing_argument_failure(spec.name))
    }

    /// Returns the argument `offset`, at which the requested page starts. It is 0 if the caller
    /// left it out.
    pub fn page_offset(&self) -> Result<u64, CallFailure> {
        let to_unsigned = |value: &Value| u64::try_from(json_to_exact_integer(value)?).ok();
        let offset =
            self.convert_argument(&OFFSET_ARGUMENT, "a whole number, 0 or more", to_unsigned)?;
        Ok(offset.unwrap_or(0))
    }

    /// Returns the arguments `limit`, `offset` and `includeTotal`, which choose a page of a query's
    /// rows.
    pub fn paging_arguments(&self) -> Result<PagingArguments, CallFailure> {
        let limit =
            self.convert_argument(&LIMIT_ARGUMENT, "a whole number", json_to_saturated_integer)?;
        let offset = self.page_offset()?;
        let include_total =
            self.convert_argument(&INCLUDE_TOTAL_ARGUMENT, "true or false", json_to_bool)?;
        Ok(PagingArguments { limit, offset, include_total: include_total.unwrap_or(false) })
    }

    /// Returns the name and the value of each of a named query's parameters. A parameter that the
    /// caller left out gets its default, and the call fails if there is none.
    pub fn named_query_values(
        &self,
        query: &NamedQuery,
    ) -> Result<Vec<(String, ParameterValue)>, CallFailure> {
        self.reject_misspelt_parameters(query)?;
        let mut values = Vec::new();
        for (name, parameter) in &query.params {
            let given = self.value_unless_absent(name, parameter.kind);
            let Some(value) = given.or(parameter.default.as_ref()) else {
                return Err(missing_argument_failure(name));
            };
            let argument = json_to_sql_argument(parameter.kind, value)
                .map_err(|expected| wrong_type_failure(name, expected, value))?;
            values.push((name.clone(), argument));
        }
        Ok(values)
    }

    /// Fails if the call has an unknown argument whose name is close to that of an argument which
    /// it left out. Ignoring the misspelt argument would run the named query with a default in its
    /// place, and so answer another question.
    fn reject_misspelt_parameters(&self, query: &NamedQuery) -> Result<(), CallFailure> {
        let mut known_names: Vec<&str> = query.params.keys().map(String::as_str).collect();
        known_names.extend(PAGING_ARGUMENTS.iter().map(|spec| spec.name));
        let is_given = |name: &str| {
            // An argument that is not one of the query's parameters is treated like a paging
            // argument, for which blank text counts as absent.
            let kind = match query.params.get(name) {
                Some(parameter) => parameter.kind,
                None => ParameterKind::Integer,
            };
            self.value_unless_absent(name, kind).is_some()
        };
        let omitted_names: Vec<&str> =
            known_names.iter().copied().filter(|name| !is_given(name)).collect();

        for name in self.values_by_name.keys() {
            if !is_given(name) || known_names.contains(&name.as_str()) {
                continue;
            }
            if let Some(meant) = nearest_name(name, omitted_names.iter().copied()) {
                let message =
                    format!("{name} is not an argument of this tool. Did you mean {meant}?");
                let hint = format!("Its arguments are: {}.", known_names.join(", "));
                return Err(FailureCode::InvalidArgument.with_message(message).with_hint(hint));
            }
        }
        Ok(())
    }

    /// Converts an argument's JSON value with `convert`, or returns `None` if the caller left the
    /// argument out. If the conversion fails, the error says that the argument must be `expected`.
    fn convert_argument<T>(
        &self,
        spec: &ToolArgumentSpec,
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, CallFailure> {
        let Some(value) = self.value_of_built_in_argument(spec) else { return Ok(None) };
        match convert(value) {
            Some(converted) => Ok(Some(converted)),
            None => Err(wrong_type_failure(spec.name, expected, value)),
        }
    }

    /// Returns the JSON value of a built-in tool's argument, or `None` if the caller left it out.
    /// An empty string for an optional argument counts as left out.
    fn value_of_built_in_argument(&self, spec: &ToolArgumentSpec) -> Option<&Value> {
        let value = self.value_unless_absent(spec.name, spec.json_type)?;
        if !spec.is_required && value == "" {
            return None;
        }
        Some(value)
    }

    /// Returns the JSON value of the argument `name`, or `None` if the argument is missing or null.
    ///
    /// Unless the argument's type is a string, blank text and the text "null" also count as
    /// missing. Forms send the former, and models the latter, for an argument that they mean to
    /// leave out.
    fn value_unless_absent(&self, name: &str, declared_type: ParameterKind) -> Option<&Value> {
        let value = self.values_by_name.get(name)?;
        let is_absent = match value {
            Value::Null => true,
            Value::String(text) if declared_type != ParameterKind::String => {
                text.trim().is_empty() || text.trim().eq_ignore_ascii_case("null")
            }
            _ => false,
        };
        if is_absent { None } else { Some(value) }
    }
}

/// Returns the failure of a call that lacks the required argument `name`.
fn missing_argument_failure(name: &str) -> CallFailure {
    FailureCode::InvalidArgument.with_message(format!("The argument {name} is required."))
}

/// Returns the failure of a call whose argument `name` has `value`, where it must be `expected`.
fn wrong_type_failure(name: &str, expected: &str, value: &Value) -> CallFailure {
    let quoted = quote_json_in_error(value);
    FailureCode::InvalidArgument.with_message(format!("{name} must be {expected}, not {quoted}."))
}
