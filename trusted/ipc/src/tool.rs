//! Lists the server's built-in MCP tools and their names.

use serde::Deserialize;

/// Defines the enum of built-in tools, the list of all tools and their names from one table, so
/// that no tool can be left out of any of the three.
macro_rules! tools {
    ($($tool:ident = $name:literal,)*) => {
        /// One of the MCP tools that are built into the server.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        pub enum Tool {
            $(
                #[doc = concat!("The built-in tool `", $name, "`.")]
                #[serde(rename = $name)]
                $tool,
            )*
        }

        impl Tool {
            /// Every built-in tool.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$tool),*];

            /// The name by which an MCP host calls the tool, and by which a policy lists it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$tool => $name,)*
                }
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
    ExportQuery = "export_query",
}

impl Tool {
    /// Whether the tool covers every database when a call gives it no `database` argument.
    pub fn covers_every_database(self) -> bool {
        matches!(
            self,
            Self::ListTables
                | Self::GetDatabaseSchema
                | Self::SummarizeDatabase
                | Self::SearchValues
        )
    }

    /// Whether a policy may give this tool's name to a named query, which then replaces the tool.
    /// That keeps valid a policy that was written for a release without the tool.
    pub fn can_be_replaced_by_named_query(self) -> bool {
        matches!(self, Self::SummarizeDatabase | Self::SearchValues | Self::ExportQuery)
    }
}
