//! Creates the copy's tables, views and virtual tables, and works out where each gets its rows.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    mem,
};

use shop_sql_rules::plan::{
    Exposure, PlanEntry, PlannedDatabase, ViewExpansion, VisibleTableSql, full_text_options,
    no_such_table_definition, stand_in_views, view_definition,
};
use shop_sql_sqlite::{
    catalog::{ObjectKind, SchemaObject, shadow_suffixes},
    connection::{SqlAuthor, unreadable_table_sql},
    error::{Error, Result, catch_sql_error},
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{
    create::first_statement, names::quote_name, token::without_comments, tree::QueryTree,
};

use super::{
    fallbacks::{Fallback, Fallbacks},
    index_definitions::index_statements,
    lookups::looked_up_columns,
    manifest::write_manifest,
    object::{CopiedObject, FullTextIndex, TableStatements},
    row_source::{RowSelection, RowSource},
    schema_rows::PendingSchemaRows,
    slices::{Slice, SlicedTable},
    table_definition::{TableDefinition, take_uncomputable_columns},
};

/// After this many tables, SQLite is made to unload those that it has created. It walks all the tables
/// in its memory for each new object, so the time would otherwise grow with their number squared.
const MAX_LOADED_TABLES: usize = 256;

/// Creates everything that the plan shows in the empty copy, without rows. Returns the objects that
/// need rows, each after those that its rules read.
pub fn create_objects(
    planned: &PlannedDatabase,
    schema_rows: &mut PendingSchemaRows,
    fallbacks: &mut Fallbacks,
) -> Result<Vec<CopiedObject>> {
    let mut builder = SchemaBuilder {
        planned,
        schema_rows,
        looked_up_columns: looked_up_columns(planned.resolver()),
        objects: Vec::new(),
        rowless_objects: Vec::new(),
        readable_count: 0,
        has_unloaded_tables: false,
    };
    hide_tables_that_are_not_copied(planned, &[])?;
    for entry in planned.plan.shown_entries() {
        fallbacks.set_current_entry(Some(entry));
        let needs_no_other_table = entry.dependency_level == 0 && entry.kind == ObjectKind::Table;
        let first_unreadable = builder.objects.get(builder.readable_count);
        let may_read_new_tables = entry.restriction().is_some()
            && first_unreadable
                .is_some_and(|object| object.dependency_level < entry.dependency_level);
        if may_read_new_tables || (builder.has_unloaded_tables && !needs_no_other_table) {
            builder.make_tables_readable()?;
        }
        builder.create_entry(entry, fallbacks.for_entry(entry))?;
        if needs_no_other_table && builder.objects.len() > MAX_LOADED_TABLES {
            builder.keep_loaded_schema_small()?;
        }
    }
    fallbacks.set_current_entry(None);
    builder.make_tables_readable()?;
    write_manifest(planned, builder.schema_rows)?;
    for RowlessObject { kind, name, statement } in builder.rowless_objects {
        builder.schema_rows.add_without_creating(kind, &name, statement);
    }
    builder.schema_rows.write_back(&planned.connection)?;
    Ok(builder.objects)
}

/// Makes a plain table name in a rule find the copy's table, or else nothing.
///
/// SQLite looks in the copy before the source. For a name that the copy lacks, it would find the real
/// table. So each such name gets a temporary view that fails when it is read.
pub fn hide_tables_that_are_not_copied(
    planned: &PlannedDatabase,
    objects: &[CopiedObject],
) -> Result<()> {
    let copied: HashSet<&str> = objects.iter().map(|object| object.name.as_str()).collect();
    let view_for = |entry: &PlanEntry| {
        if copied.contains(entry.name.as_str()) {
            Ok(None)
        } else {
            Ok(Some(no_such_table_definition(&entry.name)))
        }
    };
    planned.connection.set_temporary_views(&stand_in_views(&planned.plan, view_for)?)?;
    planned.connection.allow_copying()
}

/// A view or a virtual table that stores nothing in the copy.
struct RowlessObject {
    /// The object's type in `sqlite_schema`: `view` or `table`.
    kind: &'static str,
    name: String,
    statement: String,
}

/// The copy's schema while it is being created.
struct SchemaBuilder<'a> {
    planned: &'a PlannedDatabase,
    schema_rows: &'a mut PendingSchemaRows,
    /// For each table, the columns that need an index because other rules look its rows up by them.
    looked_up_columns: BTreeMap<String, BTreeSet<String>>,
    objects: Vec<CopiedObject>,
    rowless_objects: Vec<RowlessObject>,
    /// How many of the first `objects` have their final statements, so that rules can read them.
    readable_count: usize,
    /// Whether SQLite has been made to unload tables, which it must load again before they are used.
    has_unloaded_tables: bool,
}

impl SchemaBuilder<'_> {
    /// Creates the last table's indexes, and now and then has SQLite unload the tables created so far.
    /// An index is quicker to build after its table's rows, but by then SQLite has every table loaded.
    fn keep_loaded_schema_small(&mut self) -> Result<()> {
        let connection = &self.planned.connection;
        if let Some(object) = self.objects.last_mut() {
            self.schema_rows.create_indexes(connection, mem::take(&mut object.pending_indexes))?;
        }
        if self.objects.len().is_multiple_of(MAX_LOADED_TABLES) {
            self.has_unloaded_tables = true;
            connection.reload_schema("main")?;
        }
        Ok(())
    }

    /// Gives the tables created so far their final statements, and lets rules find them by name.
    fn make_tables_readable(&mut self) -> Result<()> {
        let mut final_statements = HashMap::new();
        for object in &self.objects[self.readable_count..] {
            if let Some(statements) = &object.statements {
                final_statements.insert(object.name.as_str(), statements.for_reading.as_str());
            }
        }
        if self.has_unloaded_tables || !final_statements.is_empty() {
            self.schema_rows.redefine_tables(&self.planned.connection, &final_statements)?;
        }
        self.readable_count = self.objects.len();
        self.has_unloaded_tables = false;
        hide_tables_that_are_not_copied(self.planned, &self.objects)
    }

    /// SQLite's message if `sql` does not compile, or None if it does.
    fn compile_error(&self, author: SqlAuthor, sql: &str) -> Result<Option<String>> {
        let compiled = self.planned.connection.compile(author, sql).map_err(Error::from);
        Ok(catch_sql_error(compiled)?.err())
    }

    /// Creates the copy's object for one entry of the plan.
    fn create_entry(&mut self, entry: &PlanEntry, fallback: Option<Fallback>) -> Result<()> {
        let omits_constraints = match fallback {
            None => false,
            Some(Fallback::WithoutConstraints) => true,
            Some(Fallback::Unreadable(cause)) => {
                self.add_unreadable_table(entry, Some(&cause));
                return Ok(());
            }
            Some(Fallback::Damaged) => {
                self.add_unreadable_table(entry, None);
                return Ok(());
            }
        };
        let stored_virtual_table = self
            .planned
            .catalog
            .find(&entry.name)
            .filter(|stored| stored.kind != ObjectKind::Table);
        match (&entry.exposure, stored_virtual_table) {
            (Exposure::View(query), _) => {
                let statement =
                    format!("CREATE VIEW {} {}", quote_name(&entry.name), view_definition(query));
                self.rowless_objects.push(RowlessObject {
                    kind: "view",
                    name: entry.name.clone(),
                    statement,
                });
            }
            (Exposure::Rebuilt, Some(stored)) => self.create_virtual_table(entry, stored)?,
            (Exposure::Whole, Some(stored)) if !omits_constraints => {
                self.create_virtual_table(entry, stored)?
            }
            // A full-text table whose tokenizer is missing comes here too, since its rows can still be read.
            _ => match self.readable_shape(entry)? {
                Ok(shape) => self.create_ordinary_table(entry, shape, omits_constraints)?,
                Err(cause) => self.add_unreadable_table(entry, Some(&cause)),
            },
        }
        Ok(())
    }

    /// Adds a table on which every query fails, with `cause` or else as on a damaged file. An empty
    /// table would give wrong answers in silence.
    fn add_unreadable_table(&mut self, entry: &PlanEntry, cause: Option<&str>) {
        let statement = unreadable_table_sql(&entry.name, cause);
        self.rowless_objects.push(RowlessObject {
            kind: "table",
            name: entry.name.clone(),
            statement,
        });
    }

    /// The entry's visible columns, or else a message for the agent that says why it cannot be read.
    fn readable_shape(
        &self,
        entry: &PlanEntry,
    ) -> Result<std::result::Result<VisibleTableSql, String>> {
        let shape =
            match catch_sql_error(VisibleTableSql::for_entry(entry, self.planned.resolver()))? {
                Ok(shape) => shape,
                Err(cause) => return Ok(Err(cause)),
            };
        let computable = shape.columns.iter().filter(|column| column.read_error.is_none());
        let values: Vec<&str> = computable.map(|column| column.value_sql.as_str()).collect();
        if values.is_empty()
            && let Some(cause) = shape.columns.first().and_then(|column| column.read_error.clone())
        {
            return Ok(Err(cause));
        }
        Ok(
            match self
                .compile_error(SqlAuthor::Policy, &shape.select_visible_rows(&values, &[], &[]))?
            {
                None => Ok(shape),
                // SQLite's message could name a hidden column.
                Some(_) if entry.restriction().is_some() => {
                    Err(format!("{} cannot be read under the policy", entry.name))
                }
                Some(cause) => Err(cause),
            },
        )
    }

    /// Creates an ordinary table in the copy. A view or a virtual table with rules becomes one too.
    fn create_ordinary_table(
        &mut self,
        entry: &PlanEntry,
        mut shape: VisibleTableSql,
        omits_constraints: bool,
    ) -> Result<()> {
        let PlannedDatabase { connection, catalog, .. } = self.planned;
        let has_generated_column = shape.columns.iter().any(|column| column.declaration.generated);
        let uncomputable = take_uncomputable_columns(&mut shape);
        let rules = self.analyse_rules(entry);
        let definition = TableDefinition::new(
            &shape,
            entry,
            self.planned,
            omits_constraints,
            rules.has_compound_select,
        )?;
        let for_loading = definition.statement_for_loading();
        let for_reading = definition.statement_for_reading(&uncomputable);
        self.schema_rows
            .create_object(connection, &for_loading.replacen("TABLE ", "TABLE main.", 1))?;

        let mut object = CopiedObject::for_entry(entry);
        object.reads_a_virtual_table =
            matches!(entry.kind, ObjectKind::Virtual(_)) || rules.reads_a_virtual_table;
        let looked_up = self.looked_up_columns.get(&entry.name).into_iter().flatten();
        object.pending_indexes = index_statements(&definition, catalog, looked_up);
        if for_loading != for_reading {
            object.statements = Some(TableStatements { for_loading, for_reading });
        }
        let source = RowSource::for_table(&definition);
        let has_declared_key = definition.without_rowid_key.is_some()
            || shape.columns.iter().any(|column| column.declaration.is_rowid);
        let is_exact_copy =
            entry.restriction().is_none() && !has_generated_column && !omits_constraints;
        if is_exact_copy && has_declared_key && source.keyed_rows().is_some() {
            object.transfer_statement = Some(format!(
                "INSERT INTO {} SELECT * FROM {}",
                source.target_table, shape.from_clause
            ));
        }
        object.tables = vec![SlicedTable::new(source)];
        self.objects.push(object);
        Ok(())
    }

    /// Finds what an entry's rules and view query use. SQL that cannot be parsed is taken to use everything.
    fn analyse_rules(&self, entry: &PlanEntry) -> RuleFeatures {
        let mut features = RuleFeatures::default();
        for query in entry.definition_and_rule_queries() {
            let Ok(tree) = self.planned.resolver().parse(&query, ViewExpansion::AllViews) else {
                return RuleFeatures { has_compound_select: true, reads_a_virtual_table: true };
            };
            features.has_compound_select |= tree.queries.iter().any(|query| query.arms.len() > 1);
            features.reads_a_virtual_table |= self.reads_a_virtual_table(&tree);
        }
        features
    }

    fn reads_a_virtual_table(&self, tree: &QueryTree) -> bool {
        let names = tree.sources.iter().filter_map(|source| source.table.as_ref());
        let mut tables = names.filter_map(|table| self.planned.catalog.find(&table.name));
        tables.any(|table| matches!(table.kind, ObjectKind::Virtual(_)))
    }

    /// Creates a virtual table in the copy with the same module and arguments as the stored one.
    fn create_virtual_table(&mut self, entry: &PlanEntry, stored: &SchemaObject) -> Result<()> {
        let PlannedDatabase { connection, catalog, .. } = self.planned;
        let name = quote_name(&stored.name);
        let module_clause = without_comments(first_statement(stored.definition()));
        let all_suffixes = match &stored.kind {
            ObjectKind::Virtual(module) => shadow_suffixes(module),
            _ => &[],
        };
        let read_all = format!("SELECT * FROM {RESERVED_SCHEMA}.{name}");
        if all_suffixes.is_empty() || self.compile_error(SqlAuthor::Server, &read_all)?.is_some() {
            // The table stores no data, or else it fails on the copy as it does on the source.
            let statement = format!("CREATE VIRTUAL TABLE {name} {module_clause}");
            self.rowless_objects.push(RowlessObject {
                kind: "table",
                name: stored.name.clone(),
                statement,
            });
            return Ok(());
        }
        self.schema_rows.create_object(
            connection,
            &format!("CREATE VIRTUAL TABLE main.{name} {module_clause}"),
        )?;

        let mut object = CopiedObject::for_entry(entry);
        // An R-Tree is filled through the virtual table itself, and a full-text table through its shadow tables.
        let mut copied_tables = vec![stored];
        if let Some(full_text) = full_text_options(stored) {
            let (suffixes, command) = match full_text.content.as_deref() {
                None => (&["config", "content"][..], "rebuild"),
                // The owner may have indexed other text than the content table's, so the index itself is
                // copied. Optimizing it drops the terms of deleted rows.
                Some(_) if matches!(entry.exposure, Exposure::Whole) => (all_suffixes, "optimize"),
                Some(_) => (&["config"][..], "rebuild"),
            };
            copied_tables = suffixes
                .iter()
                .filter_map(|suffix| catalog.find(&format!("{}_{suffix}", stored.name)))
                .collect();
            object.full_text_index = Some(FullTextIndex {
                build_statement: format!("INSERT INTO main.{name} ({name}) VALUES ('{command}')"),
                pages_read: Slice::default(),
            });
        }
        for table in copied_tables {
            let columns = connection.stored_columns(&table.name)?;
            let table = quote_name(&table.name);
            object.tables.push(SlicedTable::new(RowSource {
                target_table: format!("main.{table}"),
                columns: columns.iter().map(|column| quote_name(&column.name)).collect(),
                selection: RowSelection::WholeTable(format!(
                    "SELECT * FROM {RESERVED_SCHEMA}.{table}"
                )),
            }));
        }
        self.objects.push(object);
        Ok(())
    }
}

/// What the SQL of a table's rules uses, as far as that affects how the table is copied.
#[derive(Default)]
struct RuleFeatures {
    has_compound_select: bool,
    reads_a_virtual_table: bool,
}
