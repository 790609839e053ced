//! Fills the copy, one object after the other.
//!
//! The copy has no journal, so a statement that fails halfway spoils it. The sealer then starts again
//! on an empty copy, and knows from its `Setbacks` to ask less of that object.

use std::{collections::HashMap, fs::File, mem, rc::Rc};

use shop_sql_engine::{
    catalog::{Kind, Object, rowid_name, shadow_suffixes},
    connection::{Author, unreadable_table},
    error::{DatabaseFault, Error, Result, or_sql_error},
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{names::quote, token::without_comments};
use shop_sql_wire::json::to_json;

use super::{
    definition::{COPY, Definition, Finish, failing_columns},
    manifest::{Description, MANIFEST},
};
use crate::plan::{
    Entry, Exposure, MAX_COLUMNS, Planned, Shape, Table, full_text, order_by, stand_ins, view_definition,
};

const PAGE_BYTES: u64 = 4096;
/// This many rows of each index are analysed. Reading all of them would add a fifth to the time.
const ROWS_ANALYSED: u32 = 100_000;

/// By the object's name.
#[derive(Default)]
pub struct Setbacks(HashMap<String, Setback>);

#[derive(Clone)]
enum Setback {
    /// Some row breaks a constraint, or fails an index's expression.
    NeedsBareTable,
    /// It cannot be read, for a cause that the agent may know.
    Unreadable(String),
    Damaged,
}

/// False if the copy is spoilt, and `setbacks` has learnt why.
pub fn write_copy(planned: &Planned, copy: Rc<File>, setbacks: &mut Setbacks) -> Result<bool> {
    let (connection, policy) = (&planned.connection, &planned.policy);
    // A plain name in a rule means the rows that are already copied.
    connection.set_temporary_views(&stand_ins(&planned.plan, |entry| {
        Ok(format!("{COPY}.{}", quote(&entry.name)))
    })?)?;
    connection.attach_copy(copy, COPY)?;
    for setting in [
        format!("page_size = {PAGE_BYTES}"),
        "journal_mode = OFF".into(),
        // A page that a full-text table frees is then zeros, whenever it happened to be written.
        "secure_delete = ON".into(),
        format!("max_page_count = {}", (policy.sealed.max_mib << 20) / PAGE_BYTES),
        format!("cache_size = -{}", (policy.limits.memory_mib << 10).min(64 << 10) / 4),
    ] {
        connection.own_sql(&format!("PRAGMA {COPY}.{setting}"))?;
    }
    let mut copier = Copier { planned, statements: Vec::new(), redefinitions: Vec::new() };
    let mut level = 0;
    for entry in planned.plan.shown() {
        if mem::replace(&mut level, entry.level) != entry.level {
            copier.finish_tables()?;
        }
        let setback = setbacks.0.get(&entry.name).cloned();
        let next = match (copier.object(entry, setback.as_ref()), setback) {
            (Ok(()), _) => continue,
            (Err(Error::Unavailable(DatabaseFault::Damaged(_))), _) => Setback::Damaged,
            (Err(Error::Failed(_)), None) => Setback::NeedsBareTable,
            (Err(Error::Failed(failure)), _) if entry.restriction().is_some() => {
                return Err(Error::RuleFailed { table: entry.name.clone(), cause: failure.message });
            }
            // Any other message could quote a withheld row.
            (Err(Error::Failed(failure)), _) if failure.message.starts_with("no such tokenizer: ") => {
                Setback::Unreadable(failure.message)
            }
            (Err(Error::Failed(_)), _) => Setback::Unreadable(format!("{} could not be copied", entry.name)),
            (Err(other), _) => return Err(other),
        };
        setbacks.0.insert(entry.name.clone(), next);
        return Ok(false);
    }
    copier.finish_tables()?;
    connection.own_sql(&format!("PRAGMA analysis_limit = {ROWS_ANALYSED}"))?;
    connection.own_sql(&format!("ANALYZE {COPY}"))?;
    copier.write_manifest()?;
    copier.write_statements()?;
    connection.own_sql("COMMIT")?;
    Ok(true)
}

struct Copier<'a> {
    planned: &'a Planned,
    /// The type, the name and the `CREATE` statement of each object that holds no data.
    statements: Vec<(&'static str, String, String)>,
    /// The name and the final statement of each table that was filled under another.
    redefinitions: Vec<(String, String)>,
}

impl Copier<'_> {
    fn run(&self, sql: &str) -> Result<()> {
        self.planned.connection.own_sql(sql)
    }

    /// Why `sql` does not compile, which unlike a failure in running it leaves the copy as it was.
    fn objection(&self, author: Author, sql: &str) -> Result<Option<String>> {
        Ok(or_sql_error(self.planned.connection.compile(author, sql).map_err(Error::from))?.err())
    }

    fn object(&mut self, entry: &Entry, setback: Option<&Setback>) -> Result<()> {
        if let Some(Setback::Unreadable(cause)) = setback {
            self.add_unreadable(entry, cause);
            return Ok(());
        }
        if let Some(Setback::Damaged) = setback {
            self.statements.push(("table", entry.name.clone(), unreadable_table(&entry.name, None)));
            return Ok(());
        }
        // Such as a full-text table with its own program's tokenizer: its rows can still be copied.
        let has_only_rows = setback.is_some() && matches!(entry.exposure, Exposure::Whole);
        match (&entry.exposure, self.planned.catalog.find(&entry.name)) {
            (Exposure::Hidden(_), _) => {}
            (Exposure::View(query), _) => {
                let sql = format!("CREATE VIEW {} {}", quote(&entry.name), view_definition(query));
                self.statements.push(("view", entry.name.clone(), sql));
            }
            (Exposure::Whole | Exposure::Rebuilt, Some(stored))
                if stored.kind != Kind::Table && !has_only_rows =>
            {
                self.virtual_table(stored, matches!(entry.exposure, Exposure::Whole))?;
            }
            _ => self.table(entry, setback.is_some())?,
        }
        Ok(())
    }

    /// A query that reads it then fails, where an empty table would give a wrong answer.
    fn add_unreadable(&mut self, entry: &Entry, cause: &str) {
        self.statements.push(("table", entry.name.clone(), unreadable_table(&entry.name, Some(cause))));
    }

    /// Whatever has rules becomes a plain table, be it a view or a virtual table.
    fn table(&mut self, entry: &Entry, is_bare: bool) -> Result<()> {
        let catalog = &self.planned.catalog;
        let mut shape = match or_sql_error(Shape::of(entry, self.planned.relations()))? {
            Ok(shape) => shape,
            Err(cause) => {
                self.add_unreadable(entry, &cause);
                return Ok(());
            }
        };
        let is_unusual = shape.columns.iter().any(|column| column.stored.generated);
        if shape.columns.iter().all(|column| column.failure.is_some())
            && let Some(cause) = shape.columns.first().and_then(|column| column.failure.as_ref())
        {
            self.add_unreadable(entry, cause);
            return Ok(());
        }
        let failing = failing_columns(&shape);
        shape.columns.retain(|column| column.failure.is_none());
        let values: Vec<&str> = shape.columns.iter().map(|column| column.value.as_str()).collect();
        if let Some(cause) = self.objection(Author::Policy, &shape.select(&values, &[], &[]))? {
            let fixed_words = format!("{} cannot be read under the policy", entry.name);
            self.add_unreadable(entry, if entry.restriction().is_some() { &fixed_words } else { &cause });
            return Ok(());
        }
        let foreign_keys = self.planned.foreign_keys(&Table::from(entry))?;
        let definition = Definition::new(&shape, entry, catalog, foreign_keys, is_bare);
        let filled_as = definition.create_table(None);
        self.run(&filled_as.replacen("TABLE ", &format!("TABLE {COPY}."), 1))?;
        self.fill(&definition, is_unusual)?;
        let target = format!("{COPY}.{}", quote(&shape.name));
        let holds_an_integer = |name: &str| {
            let sql =
                format!("SELECT EXISTS (SELECT 1 FROM {target} WHERE typeof({}) = 'integer')", quote(name));
            self.planned.connection.own_number(&sql).is_ok_and(|found| found == 1)
        };
        let finished = definition
            .create_table(Some(&Finish { failing_columns: &failing, holds_an_integer: &holds_an_integer }));
        if finished != filled_as {
            self.redefinitions.push((shape.name.clone(), finished));
        }
        Ok(())
    }

    fn fill(&self, definition: &Definition, has_generated_columns: bool) -> Result<()> {
        let shape = definition.shape;
        let create_indexes = || {
            for sql in definition.create_indexes(&self.planned.catalog) {
                // It needs a function that only the database's own program has.
                if self.objection(Author::Server, &sql)?.is_none() {
                    self.run(&sql)?;
                }
            }
            Ok(())
        };
        let (target, is_whole) = (format!("{COPY}.{}", quote(&shape.name)), definition.restriction.is_none());
        let has_own_key =
            definition.is_without_rowid() || shape.columns.iter().any(|column| column.stored.is_rowid);
        if is_whole && has_own_key && !has_generated_columns && !definition.is_bare {
            // In exactly this form, and with the same indexes, SQLite copies the b-trees as they are.
            create_indexes()?;
            return self.run(&format!("INSERT INTO {target} SELECT * FROM {}", shape.source));
        }
        let written: Vec<usize> = (0..shape.columns.len())
            .filter(|&at| definition.expression_of(&shape.columns[at]).is_none())
            .collect();
        let mut names: Vec<String> =
            written.iter().map(|&at| quote(&shape.columns[at].stored.name)).collect();
        let mut values: Vec<&str> = written.iter().map(|&at| shape.columns[at].value.as_str()).collect();
        // A whole table keeps its rowids, which a query or a full-text table may use.
        let stored: Vec<_> = shape.columns.iter().map(|column| column.stored.clone()).collect();
        if let Some(rowid) = rowid_name(&stored)
            .filter(|_| is_whole && !has_own_key && !shape.without_rowid && values.len() < MAX_COLUMNS)
        {
            names.push(rowid.into());
            values.push(rowid);
        }
        let list = names.join(", ");
        let select = if shape.is_sorted_by_values {
            let order = order_by(
                &shape.by_values(&Vec::from_iter(written.into_iter().zip(names.iter().map(String::as_str)))),
            );
            // The OFFSET makes SQLite compute each mask once.
            format!(
                "WITH {COPY} ({list}) AS ({} LIMIT -1 OFFSET 0) SELECT * FROM {COPY}{order}",
                shape.select(&values, &[], &[])
            )
        } else {
            shape.select(&values, &[], &shape.key)
        };
        self.run(&format!("INSERT INTO {target} ({list}) {select}"))?;
        create_indexes()
    }

    /// Gives the tables their final statements, before any rule reads them.
    fn finish_tables(&mut self) -> Result<()> {
        let (connection, all) = (&self.planned.connection, mem::take(&mut self.redefinitions));
        let sql = format!("UPDATE {COPY}.sqlite_schema SET sql = ? WHERE name = ?");
        for (table, statement) in &all {
            connection.own_rows_with(&sql, (statement, table), |_| Ok(()))?;
        }
        if all.is_empty() { Ok(()) } else { connection.reload_schema(COPY) }
    }

    fn virtual_table(&mut self, stored: &Object, is_whole: bool) -> Result<()> {
        let name = quote(&stored.name);
        let definition = without_comments(stored.definition());
        let suffixes = match &stored.kind {
            Kind::Virtual(module) => shadow_suffixes(module),
            _ => &[],
        };
        let select = format!("SELECT * FROM {RESERVED_SCHEMA}.{name}");
        if suffixes.is_empty() || self.objection(Author::Server, &select)?.is_some() {
            // It holds no data, or fails on the copy as it does on the file.
            self.statements.push((
                "table",
                stored.name.clone(),
                format!("CREATE VIRTUAL TABLE {name} {definition}"),
            ));
            return Ok(());
        }
        self.run(&format!("CREATE VIRTUAL TABLE {COPY}.{name} {definition}"))?;
        let Some(full_text) = full_text(stored) else {
            return self.run(&format!("INSERT INTO {COPY}.{name} {select}"));
        };
        let (kept, command) = match full_text.content.as_deref() {
            None => (&["config", "content"][..], "rebuild"),
            // Its owner may index other text than its content's, or have none. Merging drops what was deleted.
            Some(_) if is_whole => (suffixes, "optimize"),
            Some(_) => (&["config"][..], "rebuild"),
        };
        for shadow in
            kept.iter().filter_map(|suffix| self.planned.catalog.find(&format!("{}_{suffix}", stored.name)))
        {
            let shadow = quote(&shadow.name);
            self.run(&format!(
                "INSERT OR REPLACE INTO {COPY}.{shadow} SELECT * FROM {RESERVED_SCHEMA}.{shadow}"
            ))?;
        }
        // The table has cached what it read of its empty shadow tables.
        self.planned.connection.reload_schema(COPY)?;
        self.run(&format!("INSERT INTO {COPY}.{name} ({name}) VALUES ('{command}')"))
    }

    fn write_manifest(&self) -> Result<()> {
        let columns = "name TEXT PRIMARY KEY, kind TEXT, description TEXT";
        self.run(&format!("CREATE TABLE {COPY}.{MANIFEST} ({columns})"))?;
        for table in self.planned.plan.shown().map(Table::from) {
            let table = &table;
            let description = or_sql_error(Description::of(self.planned, table))?.ok();
            let row = (&table.name, to_json(&table.kind), description.as_ref().map(to_json));
            let sql = format!("INSERT INTO {COPY}.{MANIFEST} VALUES (?, ?, ?)");
            self.planned.connection.own_rows_with(&sql, row, |_| Ok(()))?;
        }
        Ok(())
    }

    /// Straight into the schema: SQLite would refuse a module that it lacks, and scan the schema for each.
    fn write_statements(&self) -> Result<()> {
        let sql = format!("INSERT INTO {COPY}.sqlite_schema VALUES (?1, ?2, ?2, 0, ?3)");
        for (kind, name, statement) in &self.statements {
            self.planned.connection.own_rows_with(&sql, (kind, name, statement), |_| Ok(()))?;
        }
        Ok(())
    }
}
