//! A reply's type as JSON Schema, in the plain subset that every host accepts.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

pub type JsonObject = Map<String, Value>;

pub fn schema_of<Reply: JsonSchema>() -> JsonObject {
    let mut settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with_transform(RecursiveTransform(keep_structure));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    match settings.into_generator().into_root_schema_for::<Reply>().to_value() {
        Value::Object(schema) => schema,
        _ => unreachable!("every reply is an object"),
    }
}

/// The rest would cost the model's context and tell it nothing.
fn keep_structure(schema: &mut Schema) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| {
            ["type", "properties", "items", "required"].contains(&keyword.as_str())
        });
        // Some hosts reject a list of types.
        if let Some(Value::Array(types)) = keywords.get("type") {
            let branches = types.iter().map(|kind| json!({ "type": kind })).collect();
            *keywords = JsonObject::from_iter([("anyOf".into(), branches)]);
        }
    }
}
