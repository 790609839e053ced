//! The tools that a policy offers to the agent: what a model is told about them, and how a call's
//! arguments become a request to a worker.
//!
//! A tool is either built in (`built_in.rs`), or a named query that the policy declares.

mod argument_specs;
mod arguments;
mod built_in;
mod instructions;
mod json_values;
mod reply_schema;
mod sql_params;

use serde_json::{Value, json};
use shop_sql_config::{NamedQuery, Policy, ServerConfig, Tool};
use shop_sql_messages::{
    call::{CallRequest, WorkerCall},
    failure::{CallFailure, truncate_with_mark},
};

pub use self::{argument_specs::PAGING_ARGUMENTS, instructions::server_instructions};
use self::{
    argument_specs::{DATABASE_ARGUMENT, ToolArgumentSpec},
    arguments::ToolCallArguments,
    built_in::{built_in_tool_spec, paging_description, query_page_schema},
    reply_schema::JsonObject,
};

/// The most names that the warning about a call's unknown arguments lists.
const MAX_UNKNOWN_ARGUMENTS_LISTED: usize = 10;
/// The most bytes that the list of names may take in the warning about a call's unknown arguments.
const MAX_UNKNOWN_ARGUMENT_LIST_BYTES: usize = 200;

/// A tool that the policy offers to the agent.
#[derive(Clone, Copy)]
pub enum OfferedTool<'a> {
    /// One of the server's own tools, such as `query_database`.
    BuiltIn(Tool),
    /// A query that the policy declares as a tool, given as its name and its declaration.
    NamedQuery(&'a str, &'a NamedQuery),
}

/// Returns the tools that a policy offers: first the built-in tools that it allows, then its named
/// queries.
pub fn offered_tools(policy: &Policy) -> impl Iterator<Item = OfferedTool<'_>> {
    let built_in =
        Tool::ALL.into_iter().filter(|&tool| policy.offers_tool(tool)).map(OfferedTool::BuiltIn);
    let named = policy.queries.iter().map(|(name, query)| OfferedTool::NamedQuery(name, query));
    built_in.chain(named)
}

impl<'a> OfferedTool<'a> {
    /// Returns the name by which the agent calls the tool.
    pub fn name(self) -> &'a str {
        match self {
            Self::BuiltIn(tool) => tool.name(),
            Self::NamedQuery(name, _) => name,
        }
    }

    /// Returns the tool's arguments that the server itself declares. For a named query those are
    /// only the paging arguments, and the policy declares the rest.
    pub fn built_in_arguments(self, policy: &Policy) -> Vec<&'static ToolArgumentSpec> {
        let always_taken = match self {
            Self::BuiltIn(tool) => built_in_tool_spec(tool).arguments,
            Self::NamedQuery(..) => PAGING_ARGUMENTS,
        };
        let mut arguments: Vec<&ToolArgumentSpec> = always_taken.iter().collect();
        if self.takes_database_argument(policy) {
            arguments.push(&DATABASE_ARGUMENT);
        }
        arguments
    }

    /// Whether the tool has the argument `database`. A tool has it if databases are attached, and
    /// the tool would otherwise cover them all.
    fn takes_database_argument(self, policy: &Policy) -> bool {
        let Self::BuiltIn(tool) = self else { return false };
        !policy.databases.is_empty() && tool.covers_every_database()
    }

    /// Returns the text that explains the tool to a model in `tools/list`.
    pub fn description(self, config: &ServerConfig) -> String {
        match self {
            Self::BuiltIn(tool) => (built_in_tool_spec(tool).description)(config),
            Self::NamedQuery(_, query) => {
                format!("{}\n{}", query.description, paging_description(config))
            }
        }
    }

    /// Returns the JSON Schema of the tool's reply, including the keys that any reply may have.
    pub fn reply_schema(self, config: &ServerConfig) -> JsonObject {
        let mut schema = match self {
            Self::BuiltIn(tool) => (built_in_tool_spec(tool).reply_schema)(config),
            Self::NamedQuery(..) => query_page_schema(config),
        };
        schema["properties"]["warnings"] = json!({ "type": "array" });
        let may_serve_an_old_copy =
            config.policy.uses_sealed_copy() && config.policy.sealed.max_age_ms > 0;
        if may_serve_an_old_copy {
            schema["properties"]["asOf"] = json!({ "type": "string" });
        }
        schema
    }

    /// Checks the arguments of a call of this tool, and returns the request to send to a worker.
    pub fn build_request(
        self,
        arguments: &Value,
        policy: &Policy,
    ) -> Result<CallRequest, CallFailure> {
        let given = ToolCallArguments::new(arguments, &policy.limits)?;
        let call = match self {
            Self::BuiltIn(tool) => (built_in_tool_spec(tool).build_call)(&given)?,
            Self::NamedQuery(name, query) => WorkerCall::NamedQuery {
                name: name.into(),
                arguments: given.named_query_values(query)?,
                paging: given.paging_arguments()?,
            },
        };
        let mut request = CallRequest::from(call);
        if self.takes_database_argument(policy) {
            request.database = given.optional_string(&DATABASE_ARGUMENT)?;
        }
        if let Some(warning) = self.unknown_arguments_warning(arguments, policy) {
            request.front_warnings.push(warning);
        }
        Ok(request)
    }

    /// Returns a warning that names the call's arguments which the tool does not have, or `None` if
    /// there are none. They are not an error, since some hosts add arguments of their own.
    fn unknown_arguments_warning(self, arguments: &Value, policy: &Policy) -> Option<String> {
        let mut unknown_names = Vec::new();
        for (name, value) in arguments.as_object()? {
            if !value.is_null() && !self.has_argument(name, policy) {
                unknown_names.push(name.as_str());
            }
            if unknown_names.len() == MAX_UNKNOWN_ARGUMENTS_LISTED {
                break;
            }
        }
        if unknown_names.is_empty() {
            return None;
        }
        let list = truncate_with_mark(&unknown_names.join(", "), MAX_UNKNOWN_ARGUMENT_LIST_BYTES);
        Some(format!("This tool has no such argument, so it was ignored: {list}."))
    }

    /// Whether the tool takes an argument called `name`, declared by either the server or the
    /// policy.
    fn has_argument(self, name: &str, policy: &Policy) -> bool {
        if let Self::NamedQuery(_, query) = self
            && query.params.contains_key(name)
        {
            return true;
        }
        self.built_in_arguments(policy).iter().any(|spec| spec.name == name)
    }
}
