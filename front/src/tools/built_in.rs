//! Each built-in tool, in one place: its text, its arguments, the call that they make, and its reply.

use shop_sql_config::{Config, Tool};
use shop_sql_messages::{
    call::Call,
    failure::Failure,
    replies::{
        CompatSummary, DatabaseSchema, Matches, Page, PageSummary, Plan, Profile, Summary,
        TableDescription, TableList,
    },
};

use super::{
    arguments::{
        FILTER, Field, Given, INCLUDE_TOTAL, LIMIT, OFFSET, ONLY_TABLE, PARAMS, SQL, TABLE, TEXT,
    },
    reply_schema::{JsonObject, schema_of},
};

pub struct Definition {
    pub text: fn(&Config) -> String,
    pub arguments: &'static [Field],
    pub call: fn(&Given) -> Result<Call, Failure>,
    pub reply: fn(&Config) -> JsonObject,
}

pub fn definition(tool: Tool) -> Definition {
    match tool {
        Tool::ListTables => Definition {
            text: |_| "Names the tables and views. Use filter to find where a column is.".into(),
            arguments: &[FILTER, OFFSET],
            call: |given| {
                Ok(Call::ListTables { filter: given.text(&FILTER)?, offset: given.offset()? })
            },
            reply: |_| schema_of::<TableList>(),
        },
        Tool::DescribeTable => Definition {
            text: |_| {
                "One table's columns, keys, indexes, row count and CREATE statement, whose CHECKs show the \
                 allowed values."
                    .into()
            },
            arguments: &[TABLE, OFFSET],
            call: |given| {
                Ok(Call::DescribeTable {
                    table: given.required_text(&TABLE)?,
                    offset: given.offset()?,
                })
            },
            reply: |_| schema_of::<TableDescription>(),
        },
        Tool::GetDatabaseSchema => Definition {
            text: |config| {
                let role = if config.policy.offers(Tool::SummarizeDatabase) {
                    "In full"
                } else {
                    "Start here"
                };
                format!(
                    "{role}: every table's columns, keys, row count and sample rows, and how the tables join."
                )
            },
            arguments: &[FILTER, OFFSET],
            call: |given| {
                Ok(Call::DatabaseSchema { filter: given.text(&FILTER)?, offset: given.offset()? })
            },
            reply: |_| schema_of::<DatabaseSchema>(),
        },
        Tool::QueryDatabase => Definition {
            text: |config| {
                format!(
                    "Runs one read-only SQLite query. Use only columns that the schema shows. Aggregate in SQL \
                     rather than fetching rows, and ORDER BY when paging. {} Besides SQLite's core and math \
                     functions: median, percentile(x, 0 to 100), stddev, variance, mode, corr, regr_slope, REGEXP, \
                     regexp_extract, regexp_replace, split_part, casefold, unaccent, levenshtein, strptime, \
                     convert_tz(time, from, to), \
                     generate_series, uncompress. Write a BLOB as x'00ff'; json(x) reads JSONB.",
                    paging_text(config)
                )
            },
            arguments: &[SQL, PARAMS, LIMIT, OFFSET, INCLUDE_TOTAL],
            call: |given| {
                let (sql, arguments) = given.sql_and_params()?;
                Ok(Call::Query { sql, arguments, paging: given.paging()? })
            },
            reply: page_schema,
        },
        Tool::ExplainQuery => Definition {
            text: |_| "A query's plan, without running it: shows why it is slow.".into(),
            arguments: &[SQL],
            call: |given| Ok(Call::Explain { sql: given.sql()? }),
            reply: |_| schema_of::<Plan>(),
        },
        Tool::SummarizeDatabase => Definition {
            text: |_| {
                "Start here: a line for each table, with its columns, joins, and how odd columns are stored."
                    .into()
            },
            arguments: &[FILTER, OFFSET],
            call: |given| {
                Ok(Call::Summary { filter: given.text(&FILTER)?, offset: given.offset()? })
            },
            reply: |_| schema_of::<Summary>(),
        },
        Tool::SearchValues => Definition {
            text: |_| {
                "Finds the columns whose values contain a text, ignoring case and accents.".into()
            },
            arguments: &[TEXT, ONLY_TABLE, OFFSET],
            call: |given| {
                Ok(Call::Search {
                    text: given.required_text(&TEXT)?,
                    table: given.text(&ONLY_TABLE)?,
                    offset: given.offset()?,
                })
            },
            reply: |_| schema_of::<Matches>(),
        },
        Tool::ProfileTable => Definition {
            text: |_| {
                "Each column's nulls, distinct count, min, max and commonest values. It shows how values are \
                 spelt, and which dates exist."
                    .into()
            },
            arguments: &[TABLE, OFFSET],
            call: |given| {
                Ok(Call::Profile { table: given.required_text(&TABLE)?, offset: given.offset()? })
            },
            reply: |_| schema_of::<Profile>(),
        },
    }
}

pub fn paging_text(config: &Config) -> String {
    let limits = &config.policy.limits;
    let next = if config.compat {
        "truncated, repeat with offset + limit"
    } else {
        "hasMore, repeat with offset = nextOffset"
    };
    format!(
        "Pages hold {} rows by default and {} at most; while {next}.",
        limits.page_rows(None),
        limits.max_rows
    )
}

pub fn page_schema(config: &Config) -> JsonObject {
    if config.compat {
        schema_of::<Page<CompatSummary>>()
    } else {
        schema_of::<Page<PageSummary>>()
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
        let every_argument = Tool::ALL.into_iter().flat_map(|tool| definition(tool).arguments);
        for tool in Tool::ALL {
            let Definition { arguments, call, .. } = definition(tool);
            let required = arguments.iter().filter(|field| field.required);
            let sound = json!(JsonObject::from_iter(
                required.map(|field| (field.name.into(), json!("SELECT 1")))
            ));
            assert_eq!(call(&Given::new(&sound, &limits).unwrap()).unwrap().tool(), Some(tool));
            for field in every_argument.clone() {
                let mut spoilt = sound.clone();
                spoilt[field.name] = json!([]);
                let is_read = call(&Given::new(&spoilt, &limits).unwrap()).is_err();
                let is_declared = arguments.iter().any(|declared| declared.name == field.name);
                assert_eq!(is_read, is_declared, "{tool:?}: {}", field.name);
            }
        }
    }
}
