//! The JSON that each tool answers with. A worker writes these types. The terminal reads them, and
//! the front derives the tools' output schemas from them, so none of the three can drift apart.

use std::{borrow::Cow, ops::Not};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::json::to_json;

/// JavaScript hosts would round any integer beyond this, so it travels as text.
pub const MAX_EXACT_INTEGER: u64 = (1 << 53) - 1;

/// One value of a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    #[default]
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
        #[serde(default, skip_serializing_if = "Not::not")]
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
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct More {
    #[serde(default, skip_serializing_if = "Not::not")]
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

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TableList<'a> {
    pub tables: Cow<'a, [TableEntry]>,
    #[serde(flatten)]
    pub more: More,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TableEntry {
    pub name: String,
    /// The database's name is given unless it is `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub unavailable: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableDescription<'a> {
    pub table: Cow<'a, str>,
    /// The database's name is given unless it is `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    pub columns: Cow<'a, [DescribedColumn]>,
    pub foreign_keys: Vec<DescribedKey<'a>>,
    pub indexes: Vec<Index>,
    pub row_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub sql: Option<String>,
    /// Some indexes were left out for lack of room.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
    #[serde(flatten)]
    pub more: More,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ColumnRemarks {
    #[serde(default, skip_serializing_if = "Not::not")]
    pub generated: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub masked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Object")]
    pub storage: Option<Storage>,
}

/// In a schema, an object whose keys are not worth a model's context.
type Object = serde_json::Map<String, serde_json::Value>;

/// How a column's values are stored, where they are not what they seem.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storage {
    pub kind: StorageKind,
    /// An expression on the column that gives a time in UTC, a number, 0 or 1, or JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// The readings where there is more than one, or else what `sql` does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StorageKind {
    UnixSeconds,
    UnixMilliseconds,
    UnixMicroseconds,
    UnixNanoseconds,
    JulianDay,
    WebkitMicroseconds,
    CoreDataSeconds,
    DateText,
    NumberText,
    Mixed,
    MixedTimes,
    BooleanText,
    Json,
    Jsonb,
}

impl StorageKind {
    pub fn name(self) -> String {
        to_json(&self).trim_matches('"').into()
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DescribedKey<'a> {
    pub column: Cow<'a, str>,
    pub references_table: Cow<'a, str>,
    pub references_column: Option<Cow<'a, str>>,
    /// Shared by the parts of a key of several columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32")]
    pub key: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub unique: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub partial: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseSchema<'a> {
    pub tables: Cow<'a, [SchemaTable]>,
    pub relationships: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub likely_relationships: Vec<String>,
    #[serde(flatten)]
    pub more: More,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct SchemaTable {
    #[serde(flatten)]
    pub entry: TableEntry,
    pub row_count: Option<u64>,
    pub columns: Vec<SchemaColumn>,
    pub primary_key: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    pub sample_rows: Vec<Vec<Cell<'static>>>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ForeignKey {
    pub column: String,
    pub references_table: String,
    pub references_column: Option<String>,
    pub on_delete: String,
    pub on_update: String,
    /// Shared by the parts of a key of several columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32")]
    pub key: Option<u32>,
}

/// Describes a page of rows. A worker splices it from rows that it encoded once.
#[derive(Deserialize, JsonSchema)]
pub struct Page<Summary> {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell<'static>>>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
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
    /// If `limit` is below the limit in force, the page was shortened, and the first of these says so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The summary under `--compat shop-mcp`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct CompatSummary {
    pub row_count: usize,
    pub limit: usize,
    pub offset: u64,
    pub truncated: bool,
    pub total_matching_rows: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub plan: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Profile<'a> {
    pub table: Cow<'a, str>,
    /// The database's name is given unless it is `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    pub scanned_rows: u64,
    pub complete: bool,
    pub columns: Cow<'a, [ColumnProfile]>,
    #[serde(flatten)]
    pub more: More,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ColumnProfile {
    pub name: String,
    pub nulls: u64,
    pub distinct: u64,
    pub min: Cell<'static>,
    pub max: Cell<'static>,
    /// `min` and `max` are the whole table's, though the other figures are not.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub exact_range: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Vec<Cell<'static>>>")]
    pub top: Vec<(Cell<'static>, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Object")]
    pub storage: Option<Storage>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    /// On the first page, since some hosts drop `instructions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Object")]
    pub database: Option<AboutDatabase>,
    #[serde(default, skip_serializing_if = "<[Definition]>::is_empty")]
    #[schemars(with = "Vec<Object>")]
    pub definitions: Cow<'a, [Definition]>,
    pub total_tables: usize,
    /// A line for each.
    pub tables: Cow<'a, [String]>,
    #[serde(flatten)]
    pub more: More,
}

/// What a word means in this business.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AboutDatabase {
    /// The database's name is given unless it is `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Without its folder.
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Matches {
    pub matches: Vec<Match>,
    pub complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub next_offset: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Match {
    pub table: String,
    /// The database's name is given unless it is `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    pub column: String,
    pub rows: u64,
    pub values: Vec<Cell<'static>>,
}
