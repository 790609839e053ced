//! The one list of SQL functions that the server knows something about.
//!
//! Four things follow from [`FUNCTIONS`]: the type of a mask that calls a function, which calls are
//! aggregates, which functions the authorizer keeps for the policy's rules, and which indexes may
//! have been built with another program's function of the same name.
//!
//! To add a function, give it a row here and register it with SQLite. A test beside the
//! registration fails if only one of the two is done.

use FunctionProvider::{Added, Bundled, Reimplemented, RulesOnly, ToolsOnly};

/// One row of [`FUNCTIONS`]: a SQL function's name, and what is known about the function.
#[derive(Debug)]
pub struct SqlFunction {
    /// The function's name, in lower case.
    pub name: &'static str,
    /// Where the function's code is, and who may call it.
    pub provider: FunctionProvider,
    /// Whether the function makes one value from a group of rows. `min` and `max` do so only when
    /// they have a single argument.
    pub is_aggregate: bool,
    /// The type of the function's result, written as a column's declared type. The text is empty
    /// if the type depends on the arguments or is not recorded.
    pub result_type: &'static str,
}

/// Where a SQL function's code is, and who may call the function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FunctionProvider {
    /// The bundled SQLite has the function.
    Bundled,
    /// SQLite documents the function, and the server registers its own code under that name.
    Reimplemented,
    /// The server adds the function, and SQLite does not define it. So another program may have a
    /// different function of the same name.
    Added,
    /// Only a policy's masks, row filters and views may call the function. For the agent it does
    /// not exist.
    RulesOnly,
    /// The server adds the function for the SQL that its own tools write.
    ToolsOnly,
}

/// The SQL function that reads a policy's variable. `:name` in a rule is rewritten to a call of it.
pub const VARIABLE_FUNCTION: &str = "shop_sql_source_variable";

/// The SQL function with which a tool samples rows: `f(n)` is true for every nth row.
pub const EVERY_NTH_FUNCTION: &str = "shop_sql_every_nth";

/// The result type of a SQL function that gives text.
const GIVES_TEXT: &str = "TEXT";
/// The result type of a SQL function that gives an integer.
const GIVES_INTEGER: &str = "INTEGER";
/// The result type of a SQL function that gives a floating-point number.
const GIVES_REAL: &str = "REAL";
/// The result type of a SQL function that gives an integer or a floating-point number.
const GIVES_NUMBER: &str = "NUMERIC";
/// The result type of a function whose type depends on its arguments or is not recorded.
const GIVES_ANY_TYPE: &str = "";

/// Every function that the server registers, and those of the bundled SQLite that are aggregates or
/// have a fixed result type.
pub const FUNCTIONS: &[SqlFunction] = &[
    scalar("email_domain", RulesOnly, GIVES_TEXT),
    scalar("pseudonym", RulesOnly, GIVES_TEXT),
    scalar("redact", RulesOnly, GIVES_TEXT),
    scalar(VARIABLE_FUNCTION, RulesOnly, GIVES_ANY_TYPE),
    scalar(EVERY_NTH_FUNCTION, ToolsOnly, GIVES_ANY_TYPE),
    aggregate("avg_once", Added, GIVES_REAL),
    scalar("casefold", Added, GIVES_TEXT),
    scalar("convert_tz", Added, GIVES_TEXT),
    aggregate("corr", Added, GIVES_ANY_TYPE),
    scalar("date_trunc", Added, GIVES_TEXT),
    scalar("levenshtein", Added, GIVES_INTEGER),
    aggregate("mode", Added, GIVES_ANY_TYPE),
    scalar("regexp", Added, GIVES_ANY_TYPE),
    scalar("regexp_extract", Added, GIVES_TEXT),
    scalar("regexp_replace", Added, GIVES_TEXT),
    aggregate("regr_intercept", Added, GIVES_ANY_TYPE),
    aggregate("regr_slope", Added, GIVES_ANY_TYPE),
    scalar("split_part", Added, GIVES_TEXT),
    aggregate("stddev", Added, GIVES_REAL),
    aggregate("stddev_pop", Added, GIVES_ANY_TYPE),
    aggregate("stddev_samp", Added, GIVES_ANY_TYPE),
    scalar("string_split", Added, GIVES_TEXT),
    scalar("strptime", Added, GIVES_TEXT),
    aggregate("sum_once", Added, GIVES_NUMBER),
    scalar("to_number", Added, GIVES_NUMBER),
    scalar("unaccent", Added, GIVES_TEXT),
    scalar("uncompress", Added, GIVES_ANY_TYPE),
    aggregate("var_pop", Added, GIVES_ANY_TYPE),
    aggregate("var_samp", Added, GIVES_ANY_TYPE),
    aggregate("variance", Added, GIVES_REAL),
    scalar("acos", Reimplemented, GIVES_ANY_TYPE),
    scalar("acosh", Reimplemented, GIVES_ANY_TYPE),
    scalar("asin", Reimplemented, GIVES_ANY_TYPE),
    scalar("asinh", Reimplemented, GIVES_ANY_TYPE),
    scalar("atan", Reimplemented, GIVES_ANY_TYPE),
    scalar("atan2", Reimplemented, GIVES_ANY_TYPE),
    scalar("atanh", Reimplemented, GIVES_ANY_TYPE),
    scalar("ceil", Reimplemented, GIVES_ANY_TYPE),
    scalar("ceiling", Reimplemented, GIVES_ANY_TYPE),
    scalar("changes", Reimplemented, GIVES_ANY_TYPE),
    scalar("cos", Reimplemented, GIVES_REAL),
    scalar("cosh", Reimplemented, GIVES_ANY_TYPE),
    scalar("degrees", Reimplemented, GIVES_REAL),
    scalar("exp", Reimplemented, GIVES_REAL),
    scalar("floor", Reimplemented, GIVES_ANY_TYPE),
    scalar("last_insert_rowid", Reimplemented, GIVES_ANY_TYPE),
    scalar("ln", Reimplemented, GIVES_REAL),
    scalar("log", Reimplemented, GIVES_REAL),
    scalar("log10", Reimplemented, GIVES_REAL),
    scalar("log2", Reimplemented, GIVES_REAL),
    aggregate("median", Reimplemented, GIVES_NUMBER),
    scalar("mod", Reimplemented, GIVES_REAL),
    aggregate("percentile", Reimplemented, GIVES_REAL),
    aggregate("percentile_cont", Reimplemented, GIVES_REAL),
    aggregate("percentile_disc", Reimplemented, GIVES_ANY_TYPE),
    scalar("pi", Reimplemented, GIVES_REAL),
    scalar("pow", Reimplemented, GIVES_REAL),
    scalar("power", Reimplemented, GIVES_REAL),
    scalar("radians", Reimplemented, GIVES_REAL),
    scalar("sin", Reimplemented, GIVES_REAL),
    scalar("sinh", Reimplemented, GIVES_ANY_TYPE),
    scalar("sqrt", Reimplemented, GIVES_REAL),
    scalar("tan", Reimplemented, GIVES_ANY_TYPE),
    scalar("tanh", Reimplemented, GIVES_ANY_TYPE),
    scalar("total_changes", Reimplemented, GIVES_ANY_TYPE),
    scalar("trunc", Reimplemented, GIVES_ANY_TYPE),
    aggregate("avg", Bundled, GIVES_REAL),
    scalar("char", Bundled, GIVES_TEXT),
    scalar("concat", Bundled, GIVES_TEXT),
    scalar("concat_ws", Bundled, GIVES_TEXT),
    aggregate("count", Bundled, GIVES_INTEGER),
    scalar("date", Bundled, GIVES_TEXT),
    scalar("datetime", Bundled, GIVES_TEXT),
    scalar("format", Bundled, GIVES_TEXT),
    scalar("glob", Bundled, GIVES_INTEGER),
    aggregate("group_concat", Bundled, GIVES_TEXT),
    scalar("hex", Bundled, GIVES_TEXT),
    scalar("instr", Bundled, GIVES_INTEGER),
    scalar("json", Bundled, GIVES_TEXT),
    scalar("json_array", Bundled, GIVES_TEXT),
    scalar("json_array_length", Bundled, GIVES_INTEGER),
    aggregate("json_group_array", Bundled, GIVES_TEXT),
    aggregate("json_group_object", Bundled, GIVES_TEXT),
    scalar("json_insert", Bundled, GIVES_TEXT),
    scalar("json_object", Bundled, GIVES_TEXT),
    scalar("json_patch", Bundled, GIVES_TEXT),
    scalar("json_pretty", Bundled, GIVES_TEXT),
    scalar("json_quote", Bundled, GIVES_TEXT),
    scalar("json_remove", Bundled, GIVES_TEXT),
    scalar("json_replace", Bundled, GIVES_TEXT),
    scalar("json_set", Bundled, GIVES_TEXT),
    scalar("json_type", Bundled, GIVES_TEXT),
    scalar("json_valid", Bundled, GIVES_INTEGER),
    aggregate("jsonb_group_array", Bundled, GIVES_ANY_TYPE),
    aggregate("jsonb_group_object", Bundled, GIVES_ANY_TYPE),
    scalar("julianday", Bundled, GIVES_REAL),
    scalar("length", Bundled, GIVES_INTEGER),
    scalar("like", Bundled, GIVES_INTEGER),
    scalar("lower", Bundled, GIVES_TEXT),
    scalar("ltrim", Bundled, GIVES_TEXT),
    aggregate("max", Bundled, GIVES_ANY_TYPE),
    aggregate("min", Bundled, GIVES_ANY_TYPE),
    scalar("octet_length", Bundled, GIVES_INTEGER),
    scalar("printf", Bundled, GIVES_TEXT),
    scalar("quote", Bundled, GIVES_TEXT),
    scalar("random", Bundled, GIVES_INTEGER),
    scalar("replace", Bundled, GIVES_TEXT),
    scalar("round", Bundled, GIVES_REAL),
    scalar("rtrim", Bundled, GIVES_TEXT),
    scalar("sign", Bundled, GIVES_INTEGER),
    scalar("soundex", Bundled, GIVES_TEXT),
    scalar("strftime", Bundled, GIVES_TEXT),
    aggregate("string_agg", Bundled, GIVES_TEXT),
    scalar("substr", Bundled, GIVES_TEXT),
    scalar("substring", Bundled, GIVES_TEXT),
    aggregate("sum", Bundled, GIVES_ANY_TYPE),
    scalar("time", Bundled, GIVES_TEXT),
    scalar("timediff", Bundled, GIVES_TEXT),
    aggregate("total", Bundled, GIVES_REAL),
    scalar("trim", Bundled, GIVES_TEXT),
    scalar("typeof", Bundled, GIVES_TEXT),
    scalar("unicode", Bundled, GIVES_INTEGER),
    scalar("unistr", Bundled, GIVES_TEXT),
    scalar("unixepoch", Bundled, GIVES_NUMBER),
    scalar("upper", Bundled, GIVES_TEXT),
];

/// Makes the row of [`FUNCTIONS`] for a function that gives one value for each row.
const fn scalar(
    name: &'static str,
    provider: FunctionProvider,
    result_type: &'static str,
) -> SqlFunction {
    SqlFunction { name, provider, is_aggregate: false, result_type }
}

/// Makes the row of [`FUNCTIONS`] for a function that gives one value for a group of rows.
const fn aggregate(
    name: &'static str,
    provider: FunctionProvider,
    result_type: &'static str,
) -> SqlFunction {
    SqlFunction { name, provider, is_aggregate: true, result_type }
}

/// Looks up a SQL function in [`FUNCTIONS`] by its name, in any letter case.
pub fn find_function(name: &str) -> Option<&'static SqlFunction> {
    FUNCTIONS.iter().find(|function| function.name.eq_ignore_ascii_case(name))
}

/// The type of a SQL function's result, written as a column's declared type. The text is empty if
/// the type depends on the arguments or is not known.
pub fn result_type_of(name: &str) -> &'static str {
    find_function(name).map_or(GIVES_ANY_TYPE, |function| function.result_type)
}
