//! Builds a tool's entry in MCP's `tools/list`, using only the plain subset of JSON Schema that
//! every host accepts.

use std::sync::Arc;

use rmcp::model::{self, JsonObject, ToolAnnotations};
use serde_json::json;
use shop_sql_config::{ServerConfig, Tool};

use crate::tools::OfferedTool;

/// Returns a tool's entry for `tools/list`: its name, its description, and the schemas of its
/// arguments and its reply.
pub fn tool_list_entry(tool: OfferedTool, config: &ServerConfig) -> model::Tool {
    let creates_files = matches!(tool, OfferedTool::BuiltIn(Tool::ExportQuery));
    let annotations =
        ToolAnnotations::new().read_only(!creates_files).destructive(false).open_world(false);
    model::Tool::new(tool.name().to_owned(), tool.description(config), input_schema(tool, config))
        .with_title(title_from_tool_name(tool.name()))
        .with_raw_output_schema(Arc::new(tool.reply_schema(config)))
        .with_annotations(annotations)
}

/// Returns the title under which a host shows a tool to people: `list_tables` becomes "List
/// tables".
fn title_from_tool_name(name: &str) -> String {
    let mut title = name.replace(['_', '-'], " ");
    if let Some(initial) = title.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    title
}

/// Returns the JSON Schema of a tool's arguments, including a named query's own parameters.
fn input_schema(tool: OfferedTool, config: &ServerConfig) -> JsonObject {
    let mut properties = JsonObject::new();
    let mut required_names = Vec::new();
    for argument in tool.built_in_arguments(&config.policy) {
        let property = json!({ "type": argument.json_type, "description": argument.description });
        properties.insert(argument.name.into(), property);
        if argument.is_required {
            required_names.push(argument.name);
        }
    }
    if let OfferedTool::NamedQuery(_, query) = tool {
        for (name, parameter) in &query.params {
            let mut described = parameter.clone();
            if described.description.is_none() {
                described.description = Some(name.clone());
            }
            properties.insert(name.clone(), json!(described));
            if parameter.default.is_none() {
                required_names.push(name);
            }
        }
    }
    let mut schema = JsonObject::new();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    if !required_names.is_empty() {
        schema.insert("required".into(), required_names.into());
    }
    schema
}
