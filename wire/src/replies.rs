//! The JSON that each tool answers with. A worker writes these types and the front derives the
//! tools' output schemas from them, so the two cannot drift apart.

use std::{borrow::Cow, ops::Not};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

/// JavaScript hosts would round any integer beyond this, so it travels as text.
pub const MAX_EXACT_INTEGER: u64 = (1 << 53) - 1;

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("replies have only string keys")
}

/// One value of a result.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    CutText {
        text: String,
        bytes: usize,
        truncated: bool,
    },
    Blob {
        blob: String,
        bytes: usize,
        #[serde(skip_serializing_if = "Not::not")]
        truncated: bool,
    },
}

impl JsonSchema for Cell<'_> {
    fn schema_name() -> Cow<'static, str> {
        "Cell".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "object", "null"] })
    }
}

/// Present in a listing only when something is left for the next page.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct More {
    #[serde(skip_serializing_if = "Not::not")]
    pub has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub next_offset: Option<u64>,
}

impl More {
    /// For a page that ends before item `end` of `total`.
    pub fn after(end: usize, total: usize) -> Self {
        Self { has_more: end < total, next_offset: (end < total).then_some(end as u64) }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct TableList<'a> {
    pub tables: &'a [TableEntry],
    #[serde(flatten)]
    pub more: More,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct TableEntry {
    pub name: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub unavailable: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableDescription<'a> {
    pub table: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    pub columns: &'a [DescribedColumn],
    pub foreign_keys: Vec<DescribedKey<'a>>,
    pub indexes: Vec<&'a Index>,
    pub row_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub sql: Option<String>,
    /// Some indexes were left out for lack of room.
    #[serde(skip_serializing_if = "Not::not")]
    pub truncated: bool,
    #[serde(flatten)]
    pub more: More,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DescribedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub declared_type: String,
    pub nullable: bool,
    pub primary_key: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub default: Option<String>,
    #[serde(flatten)]
    pub remarks: ColumnRemarks,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ColumnRemarks {
    #[serde(skip_serializing_if = "Not::not")]
    pub generated: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub masked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DescribedKey<'a> {
    pub column: &'a str,
    pub references_table: &'a str,
    pub references_column: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub unique: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub partial: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct DatabaseSchema<'a> {
    pub tables: &'a [SchemaTable],
    pub relationships: Vec<String>,
    #[serde(flatten)]
    pub more: More,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct SchemaTable {
    #[serde(flatten)]
    pub entry: TableEntry,
    pub row_count: Option<u64>,
    pub columns: Vec<SchemaColumn>,
    pub primary_key: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    pub sample_rows: Vec<Vec<Cell<'static>>>,
    #[serde(skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct SchemaColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub declared_type: String,
    pub not_null: bool,
    pub default_value: Option<String>,
    pub is_primary_key: bool,
    #[serde(flatten)]
    pub remarks: ColumnRemarks,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ForeignKey {
    pub column: String,
    pub references_table: String,
    pub references_column: Option<String>,
    pub on_delete: String,
    pub on_update: String,
}

/// Describes a page of rows. A worker splices it from rows that it encoded once.
#[derive(JsonSchema)]
pub struct Page<Summary> {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell<'static>>>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PageSummary {
    pub returned_rows: usize,
    pub limit: usize,
    pub offset: u64,
    pub has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub next_offset: Option<u64>,
    pub total_rows: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The summary under `--compat shop-mcp`.
#[derive(Serialize, JsonSchema)]
pub struct CompatSummary {
    pub row_count: usize,
    pub limit: usize,
    pub offset: u64,
    pub truncated: bool,
    pub total_matching_rows: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Plan {
    pub plan: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Profile<'a> {
    pub table: &'a str,
    pub scanned_rows: u64,
    pub complete: bool,
    pub columns: &'a [ColumnProfile],
    #[serde(flatten)]
    pub more: More,
}

#[derive(Serialize, JsonSchema)]
pub struct ColumnProfile {
    pub name: String,
    pub nulls: u64,
    pub distinct: u64,
    pub min: Cell<'static>,
    pub max: Cell<'static>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Vec<Cell<'static>>>")]
    pub top: Vec<(Cell<'static>, u64)>,
}
