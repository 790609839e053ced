//! The JSON that each tool answers with.
//!
//! A worker writes these types, the terminal's commands read them, and the front derives the tools'
//! output schemas from them. So none of the three can drift from the others. The front removes doc
//! comments from those schemas.

use std::{borrow::Cow, ops::Not};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::json::to_json;

/// The largest integer that a reply holds as a JSON number. JavaScript hosts would round a larger
/// one, so it is sent as text.
pub const MAX_EXACT_INTEGER: u64 = (1 << 53) - 1;

/// One SQL value of a result, as a reply's JSON spells it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ResultCell<'a> {
    /// SQL's NULL.
    #[default]
    Null,
    /// An integer that is small enough to be sent as a JSON number.
    Integer(i64),
    /// A finite floating-point number.
    Real(f64),
    /// A whole text. An infinity, and an integer too large for a JSON number, are also sent as
    /// text.
    Text(Cow<'a, str>),
    /// The start of a text that is too long to send whole.
    TruncatedText {
        /// The part of the text that is sent.
        text: String,
        /// The length of the whole stored text.
        bytes: usize,
        /// Always true, to tell the reader that only the start of the text is sent.
        truncated: bool,
    },
    /// A BLOB, or its start if it is too long to send whole.
    Blob {
        /// The BLOB's bytes as hex digits.
        blob: String,
        /// The length of the whole stored BLOB.
        bytes: usize,
        /// Whether only the start of the BLOB is sent.
        #[serde(default, skip_serializing_if = "Not::not")]
        truncated: bool,
    },
}

impl JsonSchema for ResultCell<'_> {
    fn schema_name() -> Cow<'static, str> {
        "Cell".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "object", "null"] })
    }
}

/// The keys that tell the reader of a listing how to get its next page. The last page's JSON has
/// neither key.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NextPage {
    /// Whether the listing has another page after this one.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_more: bool,
    /// The `offset` argument with which to ask for the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub next_offset: Option<u64>,
}

impl NextPage {
    /// Makes the paging keys for a page that ends before item number `end` of a listing of `total`
    /// items.
    pub fn after_item(end: usize, total: usize) -> Self {
        Self { has_more: end < total, next_offset: (end < total).then_some(end as u64) }
    }
}

/// The reply of the tool `list_tables`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TableList<'a> {
    /// The tables and views on this page of the listing.
    pub tables: Cow<'a, [TableEntry]>,
    /// How to get the next page of tables.
    #[serde(flatten)]
    pub more: NextPage,
}

/// One table or view in a listing of the database's tables.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TableEntry {
    /// The name of the table or view.
    pub name: String,
    /// The name of the attached database that holds the table, or `None` for the main database.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    /// `view` for a view, `virtual` for a virtual table, and `None` for an ordinary table.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub kind: Option<String>,
    /// The description that the policy gives the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    /// The reason why the table cannot be read, or `None` if it can be.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub unavailable: Option<String>,
}

/// The reply of the tool `describe_table`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableDescription<'a> {
    /// The name of the table or view that is described.
    pub table: Cow<'a, str>,
    /// The name of the attached database that holds the table, or `None` for the main database.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    /// The description that the policy gives the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    /// The table's columns that are on this page.
    pub columns: Cow<'a, [DescribedColumn]>,
    /// The table's foreign keys, with one entry for each column of a key.
    pub foreign_keys: Vec<DescribedForeignKey<'a>>,
    /// The table's indexes.
    pub indexes: Vec<DescribedIndex>,
    /// The exact number of rows in the table, or `None` if counting would take too long.
    pub row_count: Option<u64>,
    /// The table's `CREATE` statement. It is left out where it could name something hidden.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub sql: Option<String>,
    /// Whether some of the table's indexes were left out because the reply had no room for them.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
    /// How to get the next page of columns.
    #[serde(flatten)]
    pub more: NextPage,
}

/// One column in the reply of the tool `describe_table`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DescribedColumn {
    /// The column's name.
    pub name: String,
    /// The column's type as its `CREATE` statement declares it.
    #[serde(rename = "type")]
    pub declared_type: String,
    /// Whether the column can hold NULL.
    pub nullable: bool,
    /// Whether the column is part of the table's primary key.
    pub primary_key: bool,
    /// The SQL of the column's default value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub default: Option<String>,
    /// Whether the column is generated or masked, its description, and how its values are stored.
    #[serde(flatten)]
    pub remarks: ColumnAnnotations,
}

/// The optional facts about a column that both `describe_table` and `get_database_schema` give
/// under the same keys.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ColumnAnnotations {
    /// Whether the column is a generated column, whose values SQLite computes.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub generated: bool,
    /// Whether the policy replaces the column's stored values with computed ones.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub masked: bool,
    /// The description that the policy gives the column.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub description: Option<String>,
    /// How the column's values are encoded, if a query must convert them to get a right result.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "OpaqueJsonObject")]
    pub storage: Option<ColumnEncoding>,
}

/// Makes an output schema say only "object" of a field. It is used where listing the object's keys
/// would take more of a model's context than it is worth.
type OpaqueJsonObject = serde_json::Map<String, serde_json::Value>;

/// How a column's values are encoded where they are not what they seem, as with times that are
/// stored as integers, and how a query can convert them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnEncoding {
    /// The encoding that a sample of the column's values suggests.
    pub kind: ColumnEncodingKind,
    /// An SQL expression that converts the column to a time in UTC, a number, 0 or 1, or JSON text.
    /// `None` if the values can be read in more than one way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// A remark on the column's encoding. It lists the possible conversions if there are several,
    /// and otherwise says what the `sql` field does not show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl ColumnEncoding {
    /// Adds a sentence to the end of the note.
    pub fn add_note(&mut self, sentence: &str) {
        self.note = Some(match self.note.take() {
            Some(note) => format!("{note} {sentence}"),
            None => sentence.into(),
        });
    }
}

/// The encodings of times, numbers, booleans and JSON that the server recognizes in a column's
/// values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnEncodingKind {
    /// Times that are stored as seconds since 1970.
    UnixSeconds,
    /// Times that are stored as milliseconds since 1970.
    UnixMilliseconds,
    /// Times that are stored as microseconds since 1970.
    UnixMicroseconds,
    /// Times that are stored as nanoseconds since 1970.
    UnixNanoseconds,
    /// Times that are stored as Julian day numbers.
    JulianDay,
    /// Times that are stored as microseconds since 1601, as Chromium does.
    WebkitMicroseconds,
    /// Times that are stored as seconds since 2001, as Apple's Core Data does.
    CoreDataSeconds,
    /// Dates that are stored as text in a form that SQLite's date functions do not read.
    DateText,
    /// Numbers that are stored as text, such as `$1,200.50`.
    NumberText,
    /// Numbers in a column that also holds text, such as `''`.
    Mixed,
    /// ISO times that do not sort as text, since their zone offsets or their separators differ, or
    /// numbers or words stand among them.
    MixedTimes,
    /// Booleans that are stored as words, such as `'yes'` and `'no'`.
    BooleanText,
    /// JSON that is stored as text.
    Json,
    /// JSON that is stored as a BLOB, in SQLite's JSONB format.
    Jsonb,
}

impl ColumnEncodingKind {
    /// Returns the name of the encoding as a reply spells it, such as `unix_seconds`.
    pub fn name(self) -> String {
        to_json(&self).trim_matches('"').into()
    }
}

/// One column of a foreign key, in the reply of the tool `describe_table`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DescribedForeignKey<'a> {
    /// The name of the column that refers to another table.
    pub column: Cow<'a, str>,
    /// The name of the table that the foreign key refers to.
    pub references_table: Cow<'a, str>,
    /// The name of the column that the foreign key refers to, if that is known.
    pub references_column: Option<Cow<'a, str>>,
    /// A number that all the columns of one composite foreign key share. `None` for a key of one
    /// column.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32")]
    pub key: Option<u32>,
}

/// One index of a table, in the reply of the tool `describe_table`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct DescribedIndex {
    /// The index's name.
    pub name: String,
    /// The indexed columns, in the index's order.
    pub columns: Vec<String>,
    /// Whether the index is `UNIQUE`.
    pub unique: bool,
    /// Whether the index has a `WHERE` clause, and so covers only some rows.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub partial: bool,
}

/// The reply of the tool `get_database_schema`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseSchema<'a> {
    /// The tables and views on this page of the schema.
    pub tables: Cow<'a, [SchemaTable]>,
    /// The declared foreign keys, each as text such as `orders.customer_id -> customers.id`.
    pub relationships: Vec<String>,
    /// The joins that no foreign key declares, but that the columns' names suggest and a sample of
    /// their values confirms.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub likely_relationships: Vec<String>,
    /// How to get the next page of tables.
    #[serde(flatten)]
    pub more: NextPage,
}

/// One table or view in the reply of the tool `get_database_schema`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct SchemaTable {
    /// The table's name, kind and description.
    #[serde(flatten)]
    pub entry: TableEntry,
    /// The exact number of rows in the table, or `None` if they were not counted.
    pub row_count: Option<u64>,
    /// The table's columns.
    pub columns: Vec<SchemaColumn>,
    /// The names of the columns that make up the table's primary key.
    pub primary_key: Vec<String>,
    /// The table's foreign keys, with one entry for each column of a key.
    pub foreign_keys: Vec<SchemaForeignKey>,
    /// A few of the table's rows, as examples.
    pub sample_rows: Vec<Vec<ResultCell<'static>>>,
    /// Whether some of the table's columns were left out because the reply had no room for them.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

/// One column in the reply of the tool `get_database_schema`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct SchemaColumn {
    /// The column's name.
    pub name: String,
    /// The column's type as its `CREATE` statement declares it.
    #[serde(rename = "type")]
    pub declared_type: String,
    /// Whether the column cannot hold NULL.
    pub not_null: bool,
    /// The SQL of the column's default value.
    pub default_value: Option<String>,
    /// Whether the column is part of the table's primary key.
    pub is_primary_key: bool,
    /// Whether the column is generated or masked, its description, and how its values are stored.
    #[serde(flatten)]
    pub remarks: ColumnAnnotations,
}

/// One column of a foreign key, in the reply of the tool `get_database_schema`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct SchemaForeignKey {
    /// The name of the column that refers to another table.
    pub column: String,
    /// The name of the table that the foreign key refers to.
    pub references_table: String,
    /// The name of the column that the foreign key refers to, if that is known.
    pub references_column: Option<String>,
    /// The foreign key's `ON DELETE` action, such as `CASCADE`.
    pub on_delete: String,
    /// The foreign key's `ON UPDATE` action, such as `CASCADE`.
    pub on_update: String,
    /// A number that all the columns of one composite foreign key share. `None` for a key of one
    /// column.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32")]
    pub key: Option<u32>,
}

/// One page of a query's rows: the reply of `query_database` and of a named query.
///
/// The type serves only to read such a reply and to derive its schema. A worker writes the reply by
/// joining rows that it has already encoded.
#[derive(Deserialize, JsonSchema)]
pub struct QueryPage<PagingInfo> {
    /// The names of the result's columns.
    pub columns: Vec<String>,
    /// The rows on this page, each with one value for each column.
    pub rows: Vec<Vec<ResultCell<'static>>>,
    /// Where the page lies in the whole result, and the warnings about it.
    #[serde(flatten)]
    pub summary: PagingInfo,
}

/// The keys of a query's reply that say where its page of rows lies in the whole result.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueryPageSummary {
    /// The number of rows on this page.
    pub returned_rows: usize,
    /// The most rows that this page could hold. It is below the row limit in force if the limit on
    /// a reply's bytes shortened the page.
    pub limit: usize,
    /// How many rows of the result come before this page.
    pub offset: u64,
    /// Whether the result has more rows after this page.
    pub has_more: bool,
    /// The `offset` argument with which to ask for the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub next_offset: Option<u64>,
    /// The number of rows in the whole result, if that is known.
    pub total_rows: Option<u64>,
    /// The warnings about the query or its values. If the limit on a reply's bytes shortened the
    /// page, the first warning says so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The paging keys of a query's reply as an earlier server spelt them. They replace the usual keys
/// under `--compat shop-mcp`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct CompatPageSummary {
    /// The number of rows on this page.
    pub row_count: usize,
    /// The most rows that this page could hold.
    pub limit: usize,
    /// How many rows of the result come before this page.
    pub offset: u64,
    /// Whether the result has more rows after this page.
    pub truncated: bool,
    /// The number of rows in the whole result.
    pub total_matching_rows: u64,
    /// The warnings about the query or its values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The reply of the tool `explain_query`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct QueryPlanReply {
    /// The steps of SQLite's query plan, one a line, each indented by its depth.
    pub plan: Vec<String>,
}

/// The reply of the tool `profile_table`: statistics for the columns of one table.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableProfile<'a> {
    /// The name of the table or view that was profiled.
    pub table: Cow<'a, str>,
    /// The name of the attached database that holds the table, or `None` for the main database.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    /// The number of rows that the statistics were computed from.
    pub scanned_rows: u64,
    /// Whether the statistics cover all the table's rows, and not only a sample.
    pub complete: bool,
    /// The statistics of each column on this page.
    pub columns: Cow<'a, [ColumnProfile]>,
    /// How to get the next page of columns.
    #[serde(flatten)]
    pub more: NextPage,
}

/// The statistics of one column, in the reply of the tool `profile_table`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ColumnProfile {
    /// The column's name.
    pub name: String,
    /// How many of the scanned rows have NULL in the column.
    pub nulls: u64,
    /// How many different values the column has in the scanned rows.
    pub distinct: u64,
    /// The column's least value.
    pub min: ResultCell<'static>,
    /// The column's greatest value.
    pub max: ResultCell<'static>,
    /// Whether `min` and `max` cover the whole table although the column's other statistics come
    /// from a sample.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub exact_range: bool,
    /// The column's most frequent values, each with the number of scanned rows that hold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Vec<ResultCell<'static>>>")]
    pub top: Vec<(ResultCell<'static>, u64)>,
    /// How the column's values are encoded, if a query must convert them to get a right result.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "OpaqueJsonObject")]
    pub storage: Option<ColumnEncoding>,
}

/// The reply of the tool `summarize_database`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseSummary<'a> {
    /// The database's file name and description, on the first page only. The server's MCP
    /// `instructions` hold the description too, but some hosts drop those.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "OpaqueJsonObject")]
    pub database: Option<AboutDatabase>,
    /// The business terms that the policy defines, as far as they are on this page.
    #[serde(default, skip_serializing_if = "<[TermDefinition]>::is_empty")]
    #[schemars(with = "Vec<OpaqueJsonObject>")]
    pub definitions: Cow<'a, [TermDefinition]>,
    /// The number of tables on all the pages together.
    pub total_tables: usize,
    /// One line of text for each table on this page, with its columns and joins.
    pub tables: Cow<'a, [String]>,
    /// How to get the next page of the summary.
    #[serde(flatten)]
    pub more: NextPage,
}

/// A business term that the policy defines for the agent, such as "revenue".
#[derive(Clone, Serialize, Deserialize)]
pub struct TermDefinition {
    /// The term that is defined.
    pub name: String,
    /// What the term means, in words.
    pub description: String,
    /// A query that computes what the term means.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
}

/// A database's name, file and description, as `summarize_database` gives them.
#[derive(Clone, Serialize, Deserialize)]
pub struct AboutDatabase {
    /// The name of the attached database, or `None` for the main database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The name of the database's file, without its folder.
    pub file: String,
    /// The description that the policy gives the database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// The reply of the tool `search_values`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueSearchReply {
    /// The columns in which this page of the search found the text.
    pub matches: Vec<ColumnMatch>,
    /// Whether the search has reached its end without skipping anything that it should have read.
    pub complete: bool,
    /// The `offset` argument with which to continue the search. `None` on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub next_offset: Option<u64>,
}

/// One column in which the tool `search_values` found the text.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ColumnMatch {
    /// The name of the table or view that holds the matching column.
    pub table: String,
    /// The name of the attached database that holds the table, or `None` for the main database.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub database: Option<String>,
    /// The name of the column whose values contain the text.
    pub column: String,
    /// The number of rows in which the column contains the text.
    pub rows: u64,
    /// A few distinct values of the column that contain the text, as examples.
    pub values: Vec<ResultCell<'static>>,
}
