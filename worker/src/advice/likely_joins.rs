//! Finds joins that no foreign key declares, but that names suggest and a sample of values
//! confirms.
//!
//! The *child* is the table with the referring column, and the *parent* is the table whose *key*
//! that column refers to. For `orders.customer_id`:
//!
//! 1. The column's name is read as `customer`, and looked up in an index of the possible parents'
//!    names. That gives the candidate `customers.id`.
//! 2. Up to 100 different values of the column are sampled. The candidate is confirmed if 95 in 100
//!    of them are in the key exactly once.
//! 3. The join is reported only if no other candidate is confirmed too.
//!
//! The less a name says, the more the values must: see `NameEvidence`. A column that gets no parent
//! in this way may still share a plain name with one, as `flights.carrier` does with
//! `airlines.carrier`.

use std::{cell::OnceCell, collections::HashMap, rc::Rc};

use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::{
    allowance,
    allowance::Deadline,
    catalog::{Affinity, ObjectKind, TableColumn, primary_key},
    error::Result,
};
use shop_sql_syntax::names::{quote_name, words_of_name};

use super::{samples::only_ends_advice, table_facts::TableFacts};
use crate::time_shares::CONFIRMING_ONE_LIKELY_JOIN;

/// The last words of a column's name that say that it refers to a key, as in `customer_id`.
const KEY_SUFFIX_WORDS: [&str; 7] = ["id", "key", "uuid", "guid", "code", "pk", "fk"];
/// The most tables of one database that are considered as parents of a likely join.
const MAX_PARENT_TABLES: usize = 2000;
/// If a column's name fits more parent tables than this, none of them is tried.
const MAX_CANDIDATE_PARENTS: usize = 3;
/// If the candidate parents only have a column of the same name as the referring one, and that is
/// not their primary key, up to this many of them are tried.
const MAX_SAME_NAME_CANDIDATES: usize = 30;
/// The most rows of the child table that are read to confirm a likely join.
const CONFIRMATION_SAMPLE_ROWS: usize = 2000;
/// The most different values of the referring column that are looked up to confirm a likely join.
const CONFIRMATION_SAMPLE_VALUES: usize = 100;
/// The budget for confirming one likely join, in ticks of SQLite's instruction counter.
const CONFIRMATION_BUDGET_TICKS: u64 = 2000;

/// In a table without foreign keys, a key that shares a plain name is looked for among this many
/// first columns. An imported table may have a row number or a label before its key.
const LEADING_COLUMNS_AS_KEYS: usize = 3;
/// A column of whole numbers up to this may well hold ranks, levels or counts.
const MAX_RANK: u32 = 10;

/// How strongly a column's name suggests a parent. Small numbers are in every table's key, so they
/// confirm only a name that leaves little doubt.
#[derive(Clone, Copy)]
enum NameEvidence {
    /// The name says that it is a key, and whose, as `store_id` does of `stores`.
    KeyOfTable,
    /// The name says that it is a key, and fits part of the table's name, as `slot_id` fits
    /// `encounter_slots`.
    KeyOfSimilarTable,
    /// The name fits the table's, but does not say that it is a key, as with `slot`.
    TableWord,
    /// The parent only has a column of the same plain name.
    SharedName,
}

impl NameEvidence {
    /// Judges the name of a `column` that suggests the parent `key` by more than a shared plain name.
    fn of(column: &TableColumn, key: &ParentKey) -> Self {
        let name = ReferringName::parse(&column.name);
        if !name.says_it_is_a_key() && !name.means_own_table() {
            return Self::TableWord;
        }
        let names_the_table = name.joined_words.contains(&key.table_stem) || name.means_own_table();
        if names_the_table || key.column.name.eq_ignore_ascii_case(&column.name) {
            Self::KeyOfTable
        } else {
            Self::KeyOfSimilarTable
        }
    }

    /// Returns what the values must meet besides being in the `parent` table's key, as a condition
    /// on the clauses `child_rows` and `sampled_values` of `sampled_values_match`.
    fn condition_sql(self, parent: &str) -> String {
        let goes_beyond = |small: u32| {
            format!(
                "EXISTS (SELECT 1 FROM sampled_values WHERE to_number(v) IS NULL OR to_number(v) > {small})"
            )
        };
        // Ones and twos do say something of a table that has only two or three rows.
        let covers_half_of_parent = format!(
            "(SELECT 2 * count(*) FROM sampled_values) >= (SELECT count(*) FROM (SELECT 1 FROM {parent} LIMIT {CONFIRMATION_SAMPLE_VALUES}))"
        );
        match self {
            Self::KeyOfTable => "true".into(),
            Self::KeyOfSimilarTable => format!("({} OR {covers_half_of_parent})", goes_beyond(2)),
            Self::TableWord => format!("({} OR {covers_half_of_parent})", goes_beyond(MAX_RANK)),
            // If neither side repeats a value, nothing says which one is the parent.
            Self::SharedName => format!(
                "(SELECT count(DISTINCT v) BETWEEN 2 AND count(*) - 1 FROM child_rows) AND {}",
                goes_beyond(MAX_RANK)
            ),
        }
    }
}

/// A column that appears to refer to another table's key, although no foreign key says so.
#[derive(Clone)]
pub struct LikelyJoin {
    /// The name of the table with the referring column, after its database's name unless that is
    /// the main one.
    pub child_table: String,
    /// The name of the referring column, such as `customer_id`.
    pub child_column: String,
    /// The table and the column that are referred to, such as `customers.id` or `crm.people.id`.
    pub parent_key: String,
}

/// A column to which other tables may refer, together with its table.
struct ParentKey {
    /// The table that has the key column.
    table: Rc<TableFacts>,
    /// The key column, such as `id`.
    column: TableColumn,
    /// The table's name as `table_stem` gives it.
    table_stem: String,
    /// The key column's affinity.
    affinity: Affinity,
}

/// How well a key suits a referring column. Keys are compared by these fields in order, and only
/// the best are tried.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct KeyRank {
    is_in_same_database: bool,
    column_names_whole_table: bool,
    is_primary_key: bool,
}

impl KeyRank {
    /// The rank that no key can beat.
    const HIGHEST: Self =
        Self { is_in_same_database: true, column_names_whole_table: true, is_primary_key: true };
}

/// A name under which a possible parent's key is looked up.
#[derive(PartialEq, Eq, Hash)]
enum ParentLookupName {
    /// The parent table's name or its last words, run together and cut to the stem of their
    /// singular.
    TableStem(String),
    /// The name of the key column itself in lower case, which a referring column may share.
    KeyColumn(String),
    /// The name in lower case of a column that may be a key, for a plain name such as `carrier`.
    SharedName(String),
}

/// An index of the keys to which other tables may refer, by the names that a referring column could
/// have.
pub struct ParentKeyIndex(HashMap<ParentLookupName, Vec<ParentKey>>);

/// The index of one database's keys, which is kept for as long as its schema stays the same.
#[derive(Default)]
struct ParentKeyIndexCache(OnceCell<Rc<ParentKeyIndex>>);

/// Returns the facts about the agent's ordinary tables, without views and virtual tables. These
/// tables are the possible parents of a likely join.
pub fn joinable_tables(agent: &AgentVisibleDatabase) -> Result<Vec<Rc<TableFacts>>> {
    let tables = agent.tables().filter(|table| table.kind == ObjectKind::Table);
    tables.take(MAX_PARENT_TABLES).map(|table| TableFacts::for_table(agent, table)).collect()
}

impl ParentKeyIndex {
    /// Returns the index of the keys in the agent's database. Every page of a listing needs it, so
    /// it is built only once.
    pub fn of_database(agent: &AgentVisibleDatabase) -> Result<Rc<Self>> {
        let cache = agent.tool_cache::<ParentKeyIndexCache>();
        if let Some(index) = cache.0.get() {
            return Ok(Rc::clone(index));
        }
        let index = Rc::new(Self::from_tables(&joinable_tables(agent)?));
        Ok(Rc::clone(cache.0.get_or_init(|| index)))
    }

    /// Builds the index of the keys in `tables` to which another table may refer.
    pub fn from_tables(tables: &[Rc<TableFacts>]) -> Self {
        let mut index = Self(HashMap::new());
        for table in tables {
            index.add_keys_of(table);
        }
        index
    }

    /// Adds a table's primary key or `id` under the table's name, and each column that could be a
    /// key under that column's own name.
    fn add_keys_of(&mut self, table: &Rc<TableFacts>) {
        let own_stem = table_stem(&table.table.name);
        let mut add = |name: ParentLookupName, column: &TableColumn| {
            let key = ParentKey {
                table: Rc::clone(table),
                column: column.clone(),
                table_stem: own_stem.clone(),
                affinity: Affinity::from_declared_type(&column.declared_type),
            };
            self.0.entry(name).or_default().push(key);
        };
        let main_key = match &primary_key(&table.columns)[..] {
            [] => table.column_position("id"),
            [only] => table.column_position(only),
            // A join along one part of a key would repeat rows.
            _ => return,
        };
        if let Some(position) = main_key {
            // `auth_user` and `moz_places` are `user` and `place` to their children.
            let table_words = words_of_name(&table.table.name);
            for first_word in 0..table_words.len() {
                let stem = singular_stem(&table_words[first_word..].concat());
                add(ParentLookupName::TableStem(stem), &table.columns[position]);
            }
        }
        // Imported tables have no keys, and most start with what would be one, such as `playerID`.
        let first_other_column =
            (0..table.columns.len()).find(|&position| Some(position) != main_key);
        for (position, column) in table.columns.iter().enumerate() {
            let could_be_key = Some(position) == main_key
                || table.unique_keys.contains(&vec![position])
                || (Some(position) == first_other_column && table.foreign_keys.is_empty());
            if could_be_key {
                add(ParentLookupName::KeyColumn(column.name.to_lowercase()), column);
            }
            if could_be_key || (position < LEADING_COLUMNS_AS_KEYS && table.foreign_keys.is_empty())
            {
                add(ParentLookupName::SharedName(column.name.to_lowercase()), column);
            }
        }
    }

    /// Iterates over the other databases that have a candidate parent for some column of `child`.
    /// `None` stands for the main database, and a database may come more than once.
    pub fn other_databases_with_candidates<'a>(
        &'a self,
        child: &'a TableFacts,
    ) -> impl Iterator<Item = &'a Option<String>> {
        let candidates = possible_referring_columns(child)
            .flat_map(|column| self.candidate_parents(child, column));
        candidates.map(|key| &key.table.database).filter(|database| **database != child.database)
    }

    /// Returns the likely joins from the columns of `child`. With `across_databases` it returns
    /// only those to another database, and without only those within the child's own.
    pub fn likely_joins(
        &self,
        agent: &AgentVisibleDatabase,
        deadline: Deadline,
        child: &TableFacts,
        across_databases: bool,
    ) -> Result<Vec<LikelyJoin>> {
        let mut joins = Vec::new();
        for column in possible_referring_columns(child) {
            let mut confirmed = Vec::new();
            for key in self.candidate_parents(child, column) {
                let is_in_other_database = key.table.database != child.database;
                if is_in_other_database != across_databases
                    || !may_refer_to(child, column, &key.table)
                {
                    continue;
                }
                let evidence = NameEvidence::of(column, key);
                if sampled_values_match(agent, deadline, child, column, key, evidence)? {
                    confirmed.push(key);
                }
            }
            if confirmed.is_empty() && !across_databases {
                for key in self.keys_sharing_plain_name(child, column) {
                    let evidence = NameEvidence::SharedName;
                    if sampled_values_match(agent, deadline, child, column, key, evidence)? {
                        confirmed.push(key);
                    }
                }
            }
            // Small numbers are in every table's key, so two parents that fit say nothing.
            if let [key] = confirmed[..] {
                joins.push(LikelyJoin {
                    child_table: child.display_name(),
                    child_column: column.name.clone(),
                    parent_key: format!("{}.{}", key.table.display_name(), key.column.name),
                });
            }
        }
        Ok(joins)
    }

    /// Returns the possible keys of the other tables in the database of `child` that have the same
    /// plain name as its `column`. If there are too many, none is returned.
    fn keys_sharing_plain_name(&self, child: &TableFacts, column: &TableColumn) -> Vec<&ParentKey> {
        let name = ReferringName::parse(&column.name);
        if name.says_it_is_a_key() && name.joined_words != "code" {
            return Vec::new();
        }
        let keys = self.0.get(&ParentLookupName::SharedName(name.lower_case_name));
        let is_beside_child = |key: &&ParentKey| {
            key.table.database == child.database && key.table.table.name != child.table.name
        };
        let beside_child = keys.into_iter().flatten().filter(is_beside_child);
        let candidates: Vec<_> = beside_child.take(MAX_SAME_NAME_CANDIDATES + 1).collect();
        if candidates.len() > MAX_SAME_NAME_CANDIDATES { Vec::new() } else { candidates }
    }

    /// Returns the keys to which the name of a column of `child` suggests that it refers. If the
    /// name fits too many keys, none is returned.
    fn candidate_parents(&self, child: &TableFacts, column: &TableColumn) -> Vec<&ParentKey> {
        let name = ReferringName::parse(&column.name);
        if name.looks_like_a_count() {
            return Vec::new();
        }
        let affinity = Affinity::from_declared_type(&column.declared_type);
        let subject = singular_stem(&name.subject_words.concat());
        let mut candidates: Vec<&ParentKey> = Vec::new();
        for lookup_name in name.lookup_names(&child.table.name) {
            let keys = self.0.get(&lookup_name).into_iter().flatten();
            let compatible =
                keys.filter(|key| is_compatible_key(child, column, affinity, &name, key));
            candidates = best_ranked_keys(compatible, child, &subject);
            if !candidates.is_empty() {
                break;
            }
        }

        let only_share_the_name = candidates.iter().all(|key| {
            key.column.key_position == 0 && key.column.name.eq_ignore_ascii_case(&column.name)
        });
        let limit =
            if only_share_the_name { MAX_SAME_NAME_CANDIDATES } else { MAX_CANDIDATE_PARENTS };
        if candidates.len() > limit { Vec::new() } else { candidates }
    }
}

/// The name of a column that may refer to another table, split into what it says about that table.
struct ReferringName {
    /// The whole name in lower case, such as `customer_id`.
    lower_case_name: String,
    /// The name's words, run together in lower case, such as `customerid`.
    joined_words: String,
    /// The name's words without a last word such as `id`. These words may name the parent table.
    subject_words: Vec<String>,
    /// Whether the name's last word says that the column refers to a key, as `id` and `code` do.
    has_key_suffix: bool,
}

impl ReferringName {
    /// Splits a column's name into words, and sets a last word such as `id` apart.
    fn parse(column_name: &str) -> Self {
        let mut subject_words = words_of_name(column_name);
        let joined_words = subject_words.concat();
        let has_key_suffix =
            subject_words.last().is_some_and(|last| KEY_SUFFIX_WORDS.contains(&last.as_str()));
        if has_key_suffix {
            subject_words.pop();
        }
        Self {
            lower_case_name: column_name.to_lowercase(),
            joined_words,
            subject_words,
            has_key_suffix,
        }
    }

    /// Whether the name ends as those of keys do, as `customer_id` and `userid` do.
    fn says_it_is_a_key(&self) -> bool {
        self.has_key_suffix || self.joined_words.ends_with("id")
    }

    /// Whether the name is a plural, such as `users`. Such a column counts things, and refers to
    /// none.
    fn looks_like_a_count(&self) -> bool {
        let name = &self.joined_words;
        !self.has_key_suffix
            && name.ends_with('s')
            && !name.ends_with("ss")
            && !name.ends_with("us")
    }

    /// Whether the name is `parent` or `parent_id`, by which a row refers to another of its own
    /// table.
    fn means_own_table(&self) -> bool {
        self.subject_words == ["parent"]
    }

    /// Returns the names under which to look for this column's parent, the likeliest first.
    fn lookup_names(&self, own_table_name: &str) -> Vec<ParentLookupName> {
        use ParentLookupName::{KeyColumn, TableStem};
        let subject = &self.subject_words;
        // `customer_id` may refer to a table `customers`, or to a key that is called `customer_id`
        // too.
        let mut names = vec![TableStem(singular_stem(&subject.concat()))];
        if !subject.is_empty() && self.says_it_is_a_key() {
            names.push(KeyColumn(self.lower_case_name.clone()));
        }
        // `userid` may refer to `users`.
        if let Some(before_id) = self.joined_words.strip_suffix("id") {
            names.push(TableStem(singular_stem(before_id)));
        }
        if self.means_own_table() {
            names.push(TableStem(table_stem(own_table_name)));
        }
        // `created_by_user_id` and `from_user` may refer to `users`.
        if self.has_key_suffix || subject.first().is_some_and(|first| first == "from") {
            for first_word in 1..subject.len() {
                names.push(TableStem(singular_stem(&subject[first_word..].concat())));
            }
        }
        names
    }
}

/// Whether the schema allows a column of `child` to refer to `key`. The column must not be the key
/// itself or merely be named after its own table, and the two types must agree unless the name has
/// a key suffix.
fn is_compatible_key(
    child: &TableFacts,
    column: &TableColumn,
    affinity: Affinity,
    name: &ReferringName,
    key: &ParentKey,
) -> bool {
    if key.table.table.name == child.table.name && key.table.database == child.database {
        let is_one_plain_word =
            name.subject_words.len() == 1 && !name.has_key_suffix && !name.means_own_table();
        if key.column.name == column.name || is_one_plain_word {
            return false;
        }
    }
    name.has_key_suffix
        || affinity == key.affinity
        || affinity == Affinity::None
        || key.affinity == Affinity::None
}

/// Returns those of `keys` that best suit a column of `child` whose name has the stem `subject`.
/// Thousands of numbered tables can suit alike, so the list ends once it is too long to be tried.
fn best_ranked_keys<'k>(
    keys: impl Iterator<Item = &'k ParentKey>,
    child: &TableFacts,
    subject: &str,
) -> Vec<&'k ParentKey> {
    let mut best_keys = Vec::new();
    let mut best_rank = KeyRank::default();
    for key in keys {
        let rank = KeyRank {
            is_in_same_database: key.table.database == child.database,
            column_names_whole_table: key.table_stem == subject,
            is_primary_key: key.column.key_position > 0,
        };
        if rank > best_rank {
            best_rank = rank;
            best_keys.clear();
        }
        if rank == best_rank {
            best_keys.push(key);
        }
        if best_rank == KeyRank::HIGHEST && best_keys.len() > MAX_SAME_NAME_CANDIDATES {
            break;
        }
    }
    best_keys
}

/// Whether a column of `child` may refer to the table `parent`. The child's own primary key may
/// only if it is named after the parent, as `visit_id` is in a table that extends `visits`.
fn may_refer_to(child: &TableFacts, column: &TableColumn, parent: &TableFacts) -> bool {
    let is_primary_key = column.key_position > 0 && primary_key(&child.columns).len() == 1;
    !is_primary_key || table_stem(&parent.table.name) + "id" == words_of_name(&column.name).concat()
}

/// Iterates over a table's columns that could start a likely join: those that are in no declared
/// foreign key, and whose names are not known to mislead.
fn possible_referring_columns(table: &TableFacts) -> impl Iterator<Item = &TableColumn> {
    let is_in_foreign_key = |column: &TableColumn| {
        table.foreign_keys.iter().flatten().any(|key| key.column.eq_ignore_ascii_case(&column.name))
    };
    let columns = table.columns.iter();
    columns.filter(move |column| {
        !is_in_foreign_key(column) && !has_misleading_name(column, &table.columns)
    })
}

/// Whether a column's name only seems to refer to a table. A sample could not tell, since small
/// numbers are in any table's key.
fn has_misleading_name(column: &TableColumn, columns_of_table: &[TableColumn]) -> bool {
    match &words_of_name(&column.name)[..] {
        // `order` is a place in a list.
        [only] => only == "order",
        // `external_user_id` is an id in another system.
        [first, ..] if ["external", "remote", "legacy"].contains(&first.as_str()) => true,
        // With `parent_type` beside it, `parent_id` leads to several tables.
        [first, _] if first == "parent" => {
            columns_of_table.iter().any(|other| words_of_name(&other.name) == ["parent", "type"])
        }
        _ => false,
    }
}

/// Returns a table's name in lower case, without separators and without a plural ending.
fn table_stem(table_name: &str) -> String {
    singular_stem(&words_of_name(table_name).concat())
}

/// Cuts an English noun to a stem that its singular and its plural share, so that `address` and
/// `addresses`, or `status` and `statuses`, come out alike.
fn singular_stem(noun: &str) -> String {
    match noun.strip_suffix("ies") {
        Some(start) => format!("{start}y"),
        None => noun.trim_end_matches(['s', 'e']).into(),
    }
}

/// Whether nearly all of a sample of a column's values are in the parent's `key`, once each, and
/// make up for what the name's `evidence` lacks. The values 0, -1, `''` and `'NA'` are left out,
/// because programs write them for "none".
fn sampled_values_match(
    agent: &AgentVisibleDatabase,
    deadline: Deadline,
    child: &TableFacts,
    column: &TableColumn,
    key: &ParentKey,
    evidence: NameEvidence,
) -> Result<bool> {
    let child = child.quoted_name();
    let column = quote_name(&column.name);
    let parent = key.table.quoted_name();
    let key = quote_name(&key.column.name);
    let child_values = format!(
        "SELECT {column} AS v FROM {child} WHERE +{column} NOT IN (0, -1, '', 'NA') LIMIT {CONFIRMATION_SAMPLE_ROWS}"
    );
    let values_found_once = format!(
        "SELECT 1 FROM {parent} WHERE {key} IN (SELECT v FROM sampled_values) GROUP BY {key} HAVING count(*) = 1"
    );
    // The first rows settle most tables that repeat the value, and so cannot be its parent.
    let key_repeats = format!(
        "SELECT count({key}) > count(DISTINCT {key}) * 1.05 FROM (SELECT {key} FROM {parent} LIMIT {CONFIRMATION_SAMPLE_VALUES})"
    );
    let suffices = evidence.condition_sql(&parent);
    let sql = format!(
        "WITH child_rows AS NOT MATERIALIZED ({child_values}),
        sampled_values AS MATERIALIZED (SELECT DISTINCT v FROM child_rows LIMIT {CONFIRMATION_SAMPLE_VALUES})
        SELECT 1 WHERE NOT ({key_repeats}) AND {suffices} AND (SELECT count(*) FROM ({values_found_once})) >= 0.95 * (SELECT nullif(count(*), 0) FROM sampled_values)"
    );
    let time_limit = CONFIRMING_ONE_LIKELY_JOIN.duration_before(deadline);
    let outcome = allowance::run_with_time_and_tick_limit(
        time_limit,
        CONFIRMATION_BUDGET_TICKS,
        || -> Result<bool> { Ok(agent.compile_for_tool(&sql)?.exists([])?) },
    );
    match outcome {
        Err(error) if only_ends_advice(&error) => Ok(false),
        other => other,
    }
}
