//! The name, the type and the description of each argument of the built-in tools.

use shop_sql_config::ParameterKind;

/// The declaration of one argument of a built-in tool, from which the tool's input schema is made.
pub struct ToolArgumentSpec {
    /// The argument's key in a call's `arguments` object.
    pub name: &'static str,
    /// The JSON type that the tool's input schema declares for the argument.
    pub json_type: ParameterKind,
    /// Whether a call that lacks the argument fails.
    pub is_required: bool,
    /// The text that explains the argument to the model.
    pub description: &'static str,
}

/// Declares a tool's argument that a call may leave out.
const fn optional_argument(
    name: &'static str,
    json_type: ParameterKind,
    description: &'static str,
) -> ToolArgumentSpec {
    ToolArgumentSpec { name, json_type, is_required: false, description }
}

/// Declares a tool's argument that is a string, and that every call must give.
const fn required_string_argument(
    name: &'static str,
    description: &'static str,
) -> ToolArgumentSpec {
    ToolArgumentSpec { name, json_type: ParameterKind::String, is_required: true, description }
}

/// The tool argument `sql`: the query to run or to explain.
pub const SQL_ARGUMENT: ToolArgumentSpec =
    required_string_argument("sql", "One SQLite SELECT, WITH … SELECT or VALUES");
/// The tool argument `params`: the values for the `:name` placeholders in a query.
pub const PARAMS_ARGUMENT: ToolArgumentSpec =
    optional_argument("params", ParameterKind::String, "A JSON object of values for :name");
/// The tool argument `table` where it is required: the table or view to describe or to profile.
pub const TABLE_ARGUMENT: ToolArgumentSpec = required_string_argument("table", "A table or view");
/// The tool argument `text`: what `search_values` looks for in stored values.
pub const SEARCH_TEXT_ARGUMENT: ToolArgumentSpec =
    required_string_argument("text", "Plain text, without wildcards");
/// The optional tool argument `table`, which limits `search_values` to one table or view.
pub const SEARCH_TABLE_ARGUMENT: ToolArgumentSpec =
    optional_argument("table", ParameterKind::String, "Only this table or view");
/// The tool argument `filter`, which limits a listing to the tables whose name, or a column's name,
/// holds a text.
pub const FILTER_ARGUMENT: ToolArgumentSpec = optional_argument(
    "filter",
    ParameterKind::String,
    "Only tables with this text in their name or a column's",
);
/// The tool argument `database`, which limits a tool to one of several databases.
pub const DATABASE_ARGUMENT: ToolArgumentSpec =
    optional_argument("database", ParameterKind::String, "Only this database's tables");
/// The tool argument `limit`: how many rows the caller wants in a page.
pub const LIMIT_ARGUMENT: ToolArgumentSpec =
    optional_argument("limit", ParameterKind::Integer, "Rows in the page");
/// The tool argument `offset`: where the requested page starts.
pub const OFFSET_ARGUMENT: ToolArgumentSpec =
    optional_argument("offset", ParameterKind::Integer, "The last reply's nextOffset");
/// The tool argument `includeTotal`: whether to count all the rows of a query's result.
pub const INCLUDE_TOTAL_ARGUMENT: ToolArgumentSpec =
    optional_argument("includeTotal", ParameterKind::Boolean, "Count all rows, even if slow");
/// The arguments that choose a page of a query's rows. Every named query takes them, so its own
/// parameters may not have these names.
pub const PAGING_ARGUMENTS: &[ToolArgumentSpec] =
    &[LIMIT_ARGUMENT, OFFSET_ARGUMENT, INCLUDE_TOTAL_ARGUMENT];
