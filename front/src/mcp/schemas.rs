//! A tool's entry in `tools/list`, in the plain subset of JSON Schema that every host accepts.

use std::sync::Arc;

use rmcp::model::{self, JsonObject, ToolAnnotations};
use serde_json::json;
use shop_sql_config::{Config, Parameter};

use crate::tools::Offered;

pub fn declare(tool: Offered, config: &Config) -> model::Tool {
    model::Tool::new(tool.name().to_owned(), tool.description(config), input(tool, config))
        .with_title(title(tool.name()))
        .with_raw_output_schema(Arc::new(tool.reply_schema(config)))
        .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
}

/// What a host shows to people: `list_tables` becomes "List tables".
fn title(name: &str) -> String {
    let mut title = name.replace(['_', '-'], " ");
    if let Some(initial) = title.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    title
}

fn input(tool: Offered, config: &Config) -> JsonObject {
    let mut properties = JsonObject::new();
    let mut required = Vec::new();
    for field in tool.arguments(&config.policy) {
        properties.insert(
            field.name.into(),
            json!({ "type": field.kind, "description": field.description }),
        );
        if field.required {
            required.push(field.name);
        }
    }
    if let Offered::Named(_, query) = tool {
        for (name, parameter) in &query.params {
            let description = parameter.description.clone().or_else(|| Some(name.clone()));
            properties.insert(name.clone(), json!(Parameter { description, ..parameter.clone() }));
            if parameter.default.is_none() {
                required.push(name);
            }
        }
    }
    let mut schema = JsonObject::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
    ]);
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}
