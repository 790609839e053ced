//! The built-in tools, by name.

use serde::Deserialize;

/// Makes `Tool`, the list of them all and their names from one list, so that none can be left out.
macro_rules! tools {
    ($($tool:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        pub enum Tool {
            $(#[serde(rename = $name)] $tool,)*
        }

        impl Tool {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$tool),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

tools! {
    ListTables = "list_tables",
    DescribeTable = "describe_table",
    GetDatabaseSchema = "get_database_schema",
    QueryDatabase = "query_database",
    ExplainQuery = "explain_query",
    ProfileTable = "profile_table",
    SummarizeDatabase = "summarize_database",
    SearchValues = "search_values",
}

impl Tool {
    /// Whether the tool covers every database when it is given no `database`.
    pub fn covers_every_database(self) -> bool {
        matches!(
            self,
            Self::ListTables
                | Self::GetDatabaseSchema
                | Self::SummarizeDatabase
                | Self::SearchValues
        )
    }

    /// A policy that was written before a later tool may have a named query of its name, which then takes its place.
    pub fn yields_to_a_query(self) -> bool {
        matches!(self, Self::SummarizeDatabase | Self::SearchValues)
    }
}
