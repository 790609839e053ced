//! A tool's entry in `tools/list`, in the plain subset of JSON Schema that every host accepts.

use std::sync::Arc;

use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};
use shop_sql_wire::{
    policy::{Parameter, Tool},
    replies::{CompatSummary, DatabaseSchema, Page, PageSummary, Plan, Profile, TableDescription, TableList},
};

use crate::{config::Config, front::tools::Offered};

pub fn declare(tool: Offered, config: &Config) -> model::Tool {
    let output = match tool {
        Offered::BuiltIn(Tool::ListTables) => output::<TableList>(),
        Offered::BuiltIn(Tool::DescribeTable) => output::<TableDescription>(),
        Offered::BuiltIn(Tool::GetDatabaseSchema) => output::<DatabaseSchema>(),
        Offered::BuiltIn(Tool::ExplainQuery) => output::<Plan>(),
        Offered::BuiltIn(Tool::ProfileTable) => output::<Profile>(),
        Offered::BuiltIn(Tool::QueryDatabase) | Offered::Named(..) if config.compat => {
            output::<Page<CompatSummary>>()
        }
        Offered::BuiltIn(Tool::QueryDatabase) | Offered::Named(..) => output::<Page<PageSummary>>(),
    };
    model::Tool::new(tool.name().to_owned(), tool.description(&config.policy, config.compat), input(tool))
        .with_raw_output_schema(Arc::new(output))
        .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
}

fn input(tool: Offered) -> JsonObject {
    let (mut properties, mut required) = (JsonObject::new(), Vec::new());
    for field in tool.fields() {
        properties.insert(field.name.into(), json!({ "type": field.kind, "description": field.description }));
        required.extend(field.required.then_some(field.name));
    }
    if let Offered::Named(_, query) = tool {
        for (name, parameter) in &query.params {
            let description = parameter.description.clone().or_else(|| Some(name.clone()));
            properties.insert(name.clone(), json!(Parameter { description, ..parameter.clone() }));
            required.extend(parameter.default.is_none().then_some(name.as_str()));
        }
    }
    let mut schema =
        JsonObject::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    schema
}

fn output<Reply: JsonSchema>() -> JsonObject {
    let mut settings =
        SchemaSettings::draft2020_12().for_serialize().with_transform(RecursiveTransform(keep_structure));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    match settings.into_generator().into_root_schema_for::<Reply>().to_value() {
        Value::Object(schema) => schema,
        _ => unreachable!("every reply is an object"),
    }
}

/// The rest would cost the model's context and tell it nothing.
fn keep_structure(schema: &mut Schema) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| ["type", "properties", "items", "required"].contains(&keyword.as_str()));
        // Some hosts reject a list of types.
        if let Some(Value::Array(types)) = keywords.get("type") {
            let branches = types.iter().map(|kind| json!({ "type": kind })).collect();
            *keywords = JsonObject::from_iter([("anyOf".into(), branches)]);
        }
    }
}
