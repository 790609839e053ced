//! Fills the copy, one object after the other.
//!
//! The copy has no journal, so a statement that fails halfway spoils it. The sealer then starts again
//! on an empty copy, and knows from its `Setbacks` to ask less of that object.

use std::{collections::HashMap, fs::File, mem, rc::Rc};

use shop_sql_engine::{
    catalog::{Affinity, Kind, Object, rowid_name, shadow_suffixes},
    connection::{Author, unreadable_table},
    error::{DatabaseFault, Error, Result, or_sql_error},
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{names::quote, token::without_comments};
use shop_sql_wire::json::to_json;

use super::{
    definition::{COPY, Definition, failing_columns},
    manifest::{Description, MANIFEST},
};
use crate::plan::{Entry, Exposure, MAX_COLUMNS, Planned, Shape, Table, full_text};

const PAGE_BYTES: u64 = 4096;
/// Of each index. Reading all of them would add a fifth to the time.
const ROWS_ANALYSED: u32 = 100_000;

/// By the object's name.
#[derive(Default)]
pub struct Setbacks(HashMap<String, Setback>);

#[derive(Clone)]
enum Setback {
    /// Some row breaks a constraint, or fails an index's expression.
    NeedsBareTable,
    /// With the cause, which the agent may read.
    Unreadable(String),
    Damaged,
}

/// False if the copy is spoilt, and `setbacks` has learnt why.
pub fn write_copy(planned: &Planned, copy: Rc<File>, setbacks: &mut Setbacks) -> Result<bool> {
    let (connection, policy) = (&planned.connection, &planned.policy);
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
    for entry in copier.planned.plan.shown() {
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
    connection.own_sql(&format!("PRAGMA analysis_limit = {ROWS_ANALYSED}"))?;
    connection.own_sql(&format!("ANALYZE {COPY}"))?;
    copier.write_manifest()?;
    copier.write_statements()?;
    for (table, statement) in &copier.redefinitions {
        copier.redefine(table, statement)?;
    }
    connection.own_sql("COMMIT")?;
    Ok(true)
}

struct Copier<'a> {
    planned: &'a Planned,
    /// Of the objects that hold no data: their type, name and `CREATE` statement.
    statements: Vec<(&'static str, String, String)>,
    /// Of the tables that get their failing columns back once all is copied: their name and new statement.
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
                let columns: Vec<String> = query.columns.iter().map(|name| quote(name)).collect();
                let select = without_comments(&query.select);
                let sql = format!("CREATE VIEW {} ({}) AS {select}", quote(&entry.name), columns.join(", "));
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
        let mut shape = match or_sql_error(Shape::of(entry, &self.planned.connection, catalog))? {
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
        if entry.kind == Kind::View {
            return self.view_as_table(shape);
        }
        let foreign_keys = self.planned.foreign_keys(&Table::from(entry))?;
        let definition =
            Definition { shape: &shape, restriction: entry.restriction(), foreign_keys, is_bare };
        self.run(&definition.create_table())?;
        if !failing.is_empty() {
            self.redefinitions.push((shape.name.clone(), definition.create_table_with(&failing)));
        }
        let create_indexes = || {
            for sql in definition.create_indexes(catalog) {
                // It needs a function that only the database's own program has.
                if self.objection(Author::Server, &sql)?.is_none() {
                    self.run(&sql)?;
                }
            }
            Ok(())
        };
        let target = format!("{COPY}.{}", quote(&shape.name));
        let has_own_key =
            definition.is_without_rowid() || shape.columns.iter().any(|column| column.stored.is_rowid);
        if entry.restriction().is_none() && has_own_key && !is_unusual && !is_bare {
            // In exactly this form, and with the same indexes, SQLite copies the b-trees as they are.
            create_indexes()?;
            return self.run(&format!("INSERT INTO {target} SELECT * FROM {}", shape.source));
        }
        let stored: Vec<_> = shape.columns.iter().map(|column| column.stored.clone()).collect();
        let rowid = rowid_name(&stored).filter(|_| {
            entry.restriction().is_none()
                && !has_own_key
                && !shape.without_rowid
                && values.len() < MAX_COLUMNS
        });
        if let Some(rowid) = rowid {
            // A whole table keeps its rowids, which a query or a full-text table may use.
            let names: Vec<String> = stored.iter().map(|column| quote(&column.name)).collect();
            let select = shape.select(&[&[rowid], &values[..]].concat(), &[], &shape.key);
            self.run(&format!("INSERT INTO {target} ({rowid}, {}) {select}", names.join(", ")))?;
        } else if shape.is_sorted_by_values {
            self.run(&format!("INSERT INTO {target} {}", sorted_by_values(&shape, &values)))?;
        } else {
            self.run(&format!("INSERT INTO {target} {}", shape.select(&values, &[], &shape.key)))?;
        }
        create_indexes()
    }

    /// A view can give a value that its column's type would convert. So the types are declared after
    /// the rows are in, and only where every value is in keeping with its type.
    fn view_as_table(&self, mut shape: Shape) -> Result<()> {
        let target = format!("{COPY}.{}", quote(&shape.name));
        let types: Vec<String> =
            shape.columns.iter_mut().map(|column| mem::take(&mut column.affinity_type)).collect();
        let create = |shape: &Shape| {
            Definition { shape, restriction: None, foreign_keys: Vec::new(), is_bare: true }.create_table()
        };
        self.run(&create(&shape))?;
        let values: Vec<&str> = shape.columns.iter().map(|column| column.value.as_str()).collect();
        self.run(&format!("INSERT INTO {target} {}", sorted_by_values(&shape, &values)))?;
        for (column, declared) in shape.columns.iter_mut().zip(types) {
            let name = quote(&column.stored.name);
            let is_real =
                ["REAL", "FLOA", "DOUB"].iter().any(|part| declared.to_ascii_uppercase().contains(part));
            let at_odds = match Affinity::of(&declared) {
                Affinity::None => continue,
                Affinity::Text => format!("typeof({name}) IN ('integer', 'real')"),
                Affinity::Numeric => {
                    format!(
                        "typeof({name}) = 'text' AND {name} = CAST({name} AS NUMERIC) OR {is_real} AND typeof({name}) = 'integer'"
                    )
                }
            };
            if self
                .planned
                .connection
                .own_number(&format!("SELECT EXISTS (SELECT 1 FROM {target} WHERE {at_odds})"))?
                == 0
            {
                column.affinity_type = declared;
            }
        }
        self.redefine(&shape.name, &create(&shape))
    }

    /// The new statement must describe the rows as they are stored.
    fn redefine(&self, table: &str, statement: &str) -> Result<()> {
        let statement = statement.replacen(&format!("{COPY}."), "", 1);
        let sql = format!("UPDATE {COPY}.sqlite_schema SET sql = ? WHERE name = ?");
        self.planned.connection.own_rows_with(&sql, (statement, table), |_| Ok(())).map(drop)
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

fn sorted_by_values(shape: &Shape, values: &[&str]) -> String {
    let names: Vec<String> = (0..values.len()).map(|at| format!("c{at}")).collect();
    let results: Vec<(usize, &str)> = names.iter().map(String::as_str).enumerate().collect();
    let order: Vec<String> = shape.by_values(&results).into_iter().map(|term| term.value).collect();
    // The OFFSET makes SQLite compute each mask once.
    let rows = format!("{} LIMIT -1 OFFSET 0", shape.select(values, &[], &[]));
    format!(
        "WITH {COPY} ({}) AS ({rows}) SELECT * FROM {COPY} ORDER BY {}",
        names.join(", "),
        order.join(", ")
    )
}
