//! Derives the JSON Schema of a tool's reply from its Rust type, using only the plain subset that
//! every host accepts.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

/// The members of a JSON object, by their keys.
pub type JsonObject = Map<String, Value>;

/// Returns the JSON Schema of the type `ToolReply`, without references, descriptions or constraints
/// on values.
pub fn json_schema_of<ToolReply: JsonSchema>() -> JsonObject {
    let mut settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with_transform(RecursiveTransform(keep_only_structural_keywords));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    match settings.into_generator().into_root_schema_for::<ToolReply>().to_value() {
        Value::Object(schema) => schema,
        _ => unreachable!("every reply is an object"),
    }
}

/// Removes from one node of a JSON Schema every keyword that does not describe the reply's
/// structure. Such keywords would take up the model's context and tell it nothing.
fn keep_only_structural_keywords(schema: &mut Schema) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| {
            ["type", "properties", "items", "required"].contains(&keyword.as_str())
        });
        // Some hosts reject a schema whose `type` is a list, so such a list becomes an `anyOf`.
        if let Some(Value::Array(types)) = keywords.get("type") {
            let branches = types.iter().map(|kind| json!({ "type": kind })).collect();
            *keywords = JsonObject::from_iter([("anyOf".into(), branches)]);
        }
    }
}
