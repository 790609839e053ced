//! The table of the built-in tools. Each entry has a tool's description, its arguments, the worker
//! call that they make, and the schema of its reply.

use shop_sql_config::{ServerConfig, Tool};
use shop_sql_messages::{
    call::WorkerCall,
    failure::CallFailure,
    replies::{
        CompatPageSummary, DatabaseSchema, DatabaseSummary, QueryPage, QueryPageSummary,
        QueryPlanReply, TableDescription, TableList, TableProfile, ValueSearchReply,
    },
    streaming::{ExportReply, RowFormat},
};

use super::{
    argument_specs::{
        FILTER_ARGUMENT, INCLUDE_TOTAL_ARGUMENT, LIMIT_ARGUMENT, OFFSET_ARGUMENT, PARAMS_ARGUMENT,
        SEARCH_TABLE_ARGUMENT, SEARCH_TEXT_ARGUMENT, SQL_ARGUMENT, TABLE_ARGUMENT,
        ToolArgumentSpec,
    },
    arguments::ToolCallArguments,
    reply_schema::{JsonObject, json_schema_of},
};

/// Everything that the front knows about one built-in tool.
pub struct BuiltInToolSpec {
    /// Returns the text that explains the tool to a model.
    pub description: fn(&ServerConfig) -> String,
    /// The arguments that the tool declares in its input schema.
    pub arguments: &'static [ToolArgumentSpec],
    /// Checks the arguments that a caller sent, and returns the call for a worker to run.
    pub build_call: fn(&ToolCallArguments) -> Result<WorkerCall, CallFailure>,
    /// Returns the JSON Schema of the tool's reply.
    pub reply_schema: fn(&ServerConfig) -> JsonObject,
}

/// Returns a built-in tool's description, arguments, worker call and reply schema.
pub fn built_in_tool_spec(tool: Tool) -> BuiltInToolSpec {
    match tool {
        Tool::ListTables => BuiltInToolSpec {
            description: |_| {
                "Names the tables and views. Use filter to find where a column is.".into()
            },
            arguments: &[FILTER_ARGUMENT, OFFSET_ARGUMENT],
            build_call: |given| {
                Ok(WorkerCall::ListTables {
                    filter: given.optional_string(&FILTER_ARGUMENT)?,
                    offset: given.page_offset()?,
                })
            },
            reply_schema: |_| json_schema_of::<TableList>(),
        },
        Tool::DescribeTable => BuiltInToolSpec {
            description: |_| {
                "One table's columns, keys, indexes, row count and CREATE statement, whose CHECKs \
                 show the allowed values."
                    .into()
            },
            arguments: &[TABLE_ARGUMENT, OFFSET_ARGUMENT],
            build_call: |given| {
                Ok(WorkerCall::DescribeTable {
                    table: given.required_string(&TABLE_ARGUMENT)?,
                    offset: given.page_offset()?,
                })
            },
            reply_schema: |_| json_schema_of::<TableDescription>(),
        },
        Tool::GetDatabaseSchema => BuiltInToolSpec {
            description: |config| {
                let opening = if config.policy.offers_tool(Tool::SummarizeDatabase) {
                    "In full"
                } else {
                    "Start here"
                };
                format!(
                    "{opening}: every table's columns, keys, row count and sample rows, and how \
                     the tables join."
                )
            },
            arguments: &[FILTER_ARGUMENT, OFFSET_ARGUMENT],
            build_call: |given| {
                Ok(WorkerCall::DatabaseSchema {
                    filter: given.optional_string(&FILTER_ARGUMENT)?,
                    offset: given.page_offset()?,
                })
            },
            reply_schema: |_| json_schema_of::<DatabaseSchema>(),
        },
        Tool::QueryDatabase => BuiltInToolSpec {
            description: |config| {
                format!(
                    "Runs one read-only SQLite query. Use only columns that the schema shows. \
                     Aggregate in SQL rather than fetching rows, and ORDER BY when paging. {} \
                     It adds math functions, median, percentile(x, 0 to 100), \
                     stddev, variance, mode, corr, regr_slope, REGEXP, regexp_extract, \
                     regexp_replace, split_part, string_split, casefold, unaccent, levenshtein, \
                     to_number, date_trunc, strptime, convert_tz(time, from, to), \
                     generate_series, uncompress. Write a BLOB as x'00ff'; json(x) reads JSONB.",
                    paging_description(config)
                )
            },
            arguments: &[
                SQL_ARGUMENT,
                PARAMS_ARGUMENT,
                LIMIT_ARGUMENT,
                OFFSET_ARGUMENT,
                INCLUDE_TOTAL_ARGUMENT,
            ],
            build_call: |given| {
                let (sql, arguments) = given.checked_sql_and_params()?;
                Ok(WorkerCall::Query { sql, arguments, paging: given.paging_arguments()? })
            },
            reply_schema: query_page_schema,
        },
        Tool::ExportQuery => BuiltInToolSpec {
            description: |_| {
                "Writes a query's whole result to a new CSV file for the user, and returns its \
                 path. You see no rows, so try the SQL with query_database first."
                    .into()
            },
            arguments: &[SQL_ARGUMENT, PARAMS_ARGUMENT],
            build_call: |given| {
                let (sql, arguments) = given.checked_sql_and_params()?;
                let format = RowFormat::Csv { keeps_formulas: false };
                Ok(WorkerCall::AllRows { sql, arguments, format })
            },
            reply_schema: |_| json_schema_of::<ExportReply>(),
        },
        Tool::ExplainQuery => BuiltInToolSpec {
            description: |_| "A query's plan, without its rows: shows why it is slow.".into(),
            arguments: &[SQL_ARGUMENT],
            build_call: |given| Ok(WorkerCall::Explain { sql: given.checked_sql()? }),
            reply_schema: |_| json_schema_of::<QueryPlanReply>(),
        },
        Tool::SummarizeDatabase => BuiltInToolSpec {
            description: |_| {
                "Start here: a line for each table, with its columns, joins, and how odd columns \
                 are stored."
                    .into()
            },
            arguments: &[FILTER_ARGUMENT, OFFSET_ARGUMENT],
            build_call: |given| {
                Ok(WorkerCall::Summary {
                    filter: given.optional_string(&FILTER_ARGUMENT)?,
                    offset: given.page_offset()?,
                })
            },
            reply_schema: |_| json_schema_of::<DatabaseSummary>(),
        },
        Tool::SearchValues => BuiltInToolSpec {
            description: |_| {
                "Finds the columns whose values contain a text, ignoring case and accents.".into()
            },
            arguments: &[SEARCH_TEXT_ARGUMENT, SEARCH_TABLE_ARGUMENT, OFFSET_ARGUMENT],
            build_call: |given| {
                Ok(WorkerCall::Search {
                    text: given.required_string(&SEARCH_TEXT_ARGUMENT)?,
                    table: given.optional_string(&SEARCH_TABLE_ARGUMENT)?,
                    offset: given.page_offset()?,
                })
            },
            reply_schema: |_| json_schema_of::<ValueSearchReply>(),
        },
        Tool::ProfileTable => BuiltInToolSpec {
            description: |_| {
                "Each column's nulls, distinct count, min, max and commonest values. It shows how \
                 values are spelt, and which dates exist."
                    .into()
            },
            arguments: &[TABLE_ARGUMENT, OFFSET_ARGUMENT],
            build_call: |given| {
                Ok(WorkerCall::Profile {
                    table: given.required_string(&TABLE_ARGUMENT)?,
                    offset: given.page_offset()?,
                })
            },
            reply_schema: |_| json_schema_of::<TableProfile>(),
        },
    }
}

/// Returns the sentence of a query tool's description that tells a model how large a page is, and
/// how to get the next one.
pub fn paging_description(config: &ServerConfig) -> String {
    let limits = &config.policy.limits;
    let how_to_continue = if config.compat {
        "truncated, repeat with offset + limit"
    } else {
        "hasMore, repeat with offset = nextOffset"
    };
    format!(
        "Pages hold {} rows by default and {} at most; while {how_to_continue}.",
        limits.page_rows(None),
        limits.max_rows
    )
}

/// Returns the JSON Schema of one page of a query's rows, with the older paging keys under
/// `--compat`.
pub fn query_page_schema(config: &ServerConfig) -> JsonObject {
    if config.compat {
        json_schema_of::<QueryPage<CompatPageSummary>>()
    } else {
        json_schema_of::<QueryPage<QueryPageSummary>>()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shop_sql_config::PolicyFile;

    use super::*;

    #[test]
    fn a_tool_makes_its_own_call_and_reads_just_the_arguments_that_it_declares() {
        let limits = PolicyFile::built_in().parse().unwrap().limits;
        let every_argument =
            Tool::ALL.into_iter().flat_map(|tool| built_in_tool_spec(tool).arguments);
        for tool in Tool::ALL {
            let BuiltInToolSpec { arguments, build_call, .. } = built_in_tool_spec(tool);
            let required = arguments.iter().filter(|spec| spec.is_required);
            let valid = json!(JsonObject::from_iter(
                required.map(|spec| (spec.name.into(), json!("SELECT 1")))
            ));
            // A worker knows nothing of exports. It streams a query, as for `query --all`.
            let tool_in_worker = if tool == Tool::ExportQuery { Tool::QueryDatabase } else { tool };
            assert_eq!(
                build_call(&ToolCallArguments::new(&valid, &limits).unwrap())
                    .unwrap()
                    .built_in_tool(),
                Some(tool_in_worker)
            );
            for spec in every_argument.clone() {
                let mut with_wrong_type = valid.clone();
                with_wrong_type[spec.name] = json!([]);
                let is_read =
                    build_call(&ToolCallArguments::new(&with_wrong_type, &limits).unwrap())
                        .is_err();
                let is_declared = arguments.iter().any(|declared| declared.name == spec.name);
                assert_eq!(is_read, is_declared, "{tool:?}: {}", spec.name);
            }
        }
    }
}
