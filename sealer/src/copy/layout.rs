//! Creates the copy's tables, and works out how each gets its rows.

use std::collections::{BTreeSet, HashMap, HashSet};

use shop_sql_rules::plan::{
    Entry, Expand, Exposure, MAX_COLUMNS, Planned, Shape, full_text, helper_name, missing_view,
    order_by, stand_ins, view_definition,
};
use shop_sql_sqlite::{
    catalog::{Kind, Object, shadow_suffixes},
    connection::{Author, UNKNOWN_ORDER, unreadable_table},
    error::{Error, Result, or_sql_error},
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{
    create::first_statement,
    names::quote,
    token::without_comments,
    tree::{TableName, Tree},
};

use super::{
    definition::{Definition, failing_columns},
    feed::{Feed, Key, Keyed, Rows},
    lookups::looked_up_columns,
    manifest,
    schema_rows::SchemaRows,
    setbacks::{Setback, Setbacks},
    slices::{Slice, Slices},
    unit::Unit,
};

/// For each object that it creates, SQLite walks all the tables that it has in memory. So it forgets them after this many.
const TABLES_IN_MEMORY: usize = 256;

/// Returns the units in the order of their rules.
pub fn lay_out(
    planned: &Planned,
    schema_rows: &mut SchemaRows,
    setbacks: &mut Setbacks,
) -> Result<Vec<Unit>> {
    let lookups = looked_up_columns(planned.relations());
    let mut layout = Layout {
        planned,
        schema_rows,
        lookups,
        units: Vec::new(),
        statements: Vec::new(),
        finished: 0,
        has_forgotten: false,
    };
    put_stand_ins_in_force(planned, &[])?;
    for entry in planned.plan.shown() {
        let setback = setbacks.take_in_hand(Some(entry));
        let is_first_of_its_level =
            layout.units.get(layout.finished).is_some_and(|unit| unit.level < entry.level);
        let stands_alone = entry.level == 0 && entry.kind == Kind::Table;
        if is_first_of_its_level && entry.restriction().is_some()
            || layout.has_forgotten && !stands_alone
        {
            layout.finish_tables()?;
        }
        layout.object(entry, setback)?;
        if stands_alone && layout.units.len() > TABLES_IN_MEMORY {
            layout.keep_the_schema_small()?;
        }
    }
    setbacks.take_in_hand(None);
    layout.finish_tables()?;
    manifest::write(planned, layout.schema_rows)?;
    for (kind, name, statement) in layout.statements {
        layout.schema_rows.add(kind, &name, statement);
    }
    layout.schema_rows.put_back(&planned.connection)?;
    Ok(layout.units)
}

/// A plain name in a rule finds the copy's table, in `main`, before the real one. Where the copy has none, it finds nothing.
pub fn put_stand_ins_in_force(planned: &Planned, units: &[Unit]) -> Result<()> {
    let copied: HashSet<&str> = units.iter().map(|unit| unit.name.as_str()).collect();
    let definition = |entry: &Entry| {
        Ok((!copied.contains(entry.name.as_str())).then(|| missing_view(&entry.name)))
    };
    planned.connection.set_temporary_views(&stand_ins(&planned.plan, definition)?)?;
    planned.connection.allow_copying()
}

struct Layout<'a> {
    planned: &'a Planned,
    schema_rows: &'a mut SchemaRows,
    lookups: BTreeSet<(String, String)>,
    units: Vec<Unit>,
    /// The type, the name and the `CREATE` statement of each object that holds no data.
    statements: Vec<(&'static str, String, String)>,
    /// This many units have their final statements, and can be read by rules.
    finished: usize,
    has_forgotten: bool,
}

impl Layout<'_> {
    /// An index is built sooner after its table's rows, but then SQLite has every table in memory.
    fn keep_the_schema_small(&mut self) -> Result<()> {
        let indexes = self.units.last_mut().map(|unit| std::mem::take(&mut unit.indexes));
        self.schema_rows.create_indexes(&self.planned.connection, indexes.unwrap_or_default())?;
        if self.units.len().is_multiple_of(TABLES_IN_MEMORY) {
            self.has_forgotten = true;
            self.planned.connection.reload_schema("main")?;
        }
        Ok(())
    }
    fn finish_tables(&mut self) -> Result<()> {
        let new = &self.units[std::mem::replace(&mut self.finished, self.units.len())..];
        let statements: HashMap<&str, &str> = new
            .iter()
            .filter_map(|unit| Some((unit.name.as_str(), unit.statements.as_ref()?[1].as_str())))
            .collect();
        if std::mem::take(&mut self.has_forgotten) || !statements.is_empty() {
            self.schema_rows.redefine(&self.planned.connection, &statements)?;
        }
        put_stand_ins_in_force(self.planned, &self.units)
    }

    /// Why `sql` does not compile.
    fn objection(&self, author: Author, sql: &str) -> Result<Option<String>> {
        Ok(or_sql_error(self.planned.connection.compile(author, sql).map_err(Error::from))?.err())
    }

    fn object(&mut self, entry: &Entry, setback: Option<Setback>) -> Result<()> {
        let stored =
            self.planned.catalog.find(&entry.name).filter(|stored| stored.kind != Kind::Table);
        match (&entry.exposure, setback, stored) {
            (_, Some(Setback::Unreadable(cause)), _) => self.add_unreadable(entry, Some(&cause)),
            (_, Some(Setback::Damaged), _) => self.add_unreadable(entry, None),
            (Exposure::View(query), ..) => {
                let sql = format!("CREATE VIEW {} {}", quote(&entry.name), view_definition(query));
                self.statements.push(("view", entry.name.clone(), sql));
            }
            (Exposure::Whole, None, Some(stored)) | (Exposure::Rebuilt, _, Some(stored)) => {
                self.virtual_table(entry, stored)?
            }
            // A full-text table with its own program's tokenizer comes here too, since its rows can still be copied.
            (_, setback, _) => match self.readable_shape(entry)? {
                Ok(shape) => self.table(entry, shape, setback.is_some())?,
                Err(cause) => self.add_unreadable(entry, Some(&cause)),
            },
        }
        Ok(())
    }

    /// A query that reads it then fails, where an empty table would give a wrong answer.
    fn add_unreadable(&mut self, entry: &Entry, cause: Option<&str>) {
        self.statements.push(("table", entry.name.clone(), unreadable_table(&entry.name, cause)));
    }

    fn readable_shape(&self, entry: &Entry) -> Result<std::result::Result<Shape, String>> {
        let shape = match or_sql_error(Shape::of(entry, self.planned.relations()))? {
            Ok(shape) => shape,
            failed => return Ok(failed),
        };
        let values: Vec<&str> = shape
            .columns
            .iter()
            .filter(|column| column.failure.is_none())
            .map(|column| column.value.as_str())
            .collect();
        if let Some(cause) = shape
            .columns
            .first()
            .and_then(|column| column.failure.clone())
            .filter(|_| values.is_empty())
        {
            return Ok(Err(cause));
        }
        Ok(match self.objection(Author::Policy, &shape.select(&values, &[], &[]))? {
            Some(_) if entry.restriction().is_some() => {
                Err(format!("{} cannot be read under the policy", entry.name))
            }
            Some(cause) => Err(cause),
            None => Ok(shape),
        })
    }

    /// Whatever has rules becomes a plain table, be it a view or a virtual table.
    fn table(&mut self, entry: &Entry, mut shape: Shape, is_bare: bool) -> Result<()> {
        let Planned { connection, catalog, .. } = self.planned;
        let has_generated_columns = shape.columns.iter().any(|column| column.stored.generated);
        let failing = failing_columns(&shape);
        shape.columns.retain(|column| column.failure.is_none());
        let relations = self.planned.relations();
        let trees: Vec<_> =
            entry.queries().map(|query| relations.tree(&query, Expand::AllViews).ok()).collect();
        let has_compound = trees.iter().any(|tree| {
            tree.as_ref().is_none_or(|tree| tree.queries.iter().any(|query| query.arms.len() > 1))
        });
        let definition = Definition::new(&shape, entry, self.planned, is_bare, has_compound)?;
        let statements = [definition.create_table(None), definition.create_table(Some(&failing))];
        self.schema_rows.create(connection, &statements[0].replacen("TABLE ", "TABLE main.", 1))?;

        let mut unit = Unit::of(entry);
        let is_virtual = |table: &TableName| {
            catalog.find(&table.name).is_some_and(|table| matches!(table.kind, Kind::Virtual(_)))
        };
        let reads_a_virtual_table = |tree: &Tree| {
            tree.sources.iter().filter_map(|source| source.table.as_ref()).any(is_virtual)
        };
        unit.depends_on_everything = matches!(entry.kind, Kind::Virtual(_))
            || trees.iter().any(|tree| tree.as_ref().is_none_or(reads_a_virtual_table));
        let looked_up = self
            .lookups
            .range((entry.name.clone(), String::new())..)
            .take_while(|(table, _)| *table == entry.name);
        unit.indexes =
            definition.create_indexes(catalog, looked_up.map(|(_, column)| column.as_str()));
        let feed = self.feed(&definition)?;
        let has_own_key = definition.primary_key.is_some()
            || shape.columns.iter().any(|column| column.stored.is_rowid);
        if entry.restriction().is_none()
            && has_own_key
            && !has_generated_columns
            && !is_bare
            && feed.keyed().is_some()
        {
            unit.transfer =
                Some(format!("INSERT INTO {} SELECT * FROM {}", feed.target, shape.source));
        }
        unit.tables = vec![Slices::new(feed)];
        unit.statements = (statements[0] != statements[1]).then_some(statements);
        self.units.push(unit);
        Ok(())
    }

    fn feed(&self, definition: &Definition) -> Result<Feed> {
        let shape = definition.shape;
        let written: Vec<usize> = (0..shape.columns.len())
            .filter(|&at| definition.expression_of(&shape.columns[at]).is_none())
            .collect();
        let mut columns: Vec<String> =
            written.iter().map(|&at| quote(&shape.columns[at].stored.name)).collect();
        let mut values: Vec<String> =
            written.iter().map(|&at| shape.columns[at].value.clone()).collect();
        let rowid = shape.rowid.as_deref().map(Key::rowid);
        let mut key = definition.primary_key.clone().or(rowid.clone().filter(|_| {
            shape.columns.iter().any(|column| column.stored.is_rowid && !column.is_masked)
        }));
        // A whole table keeps its rowids, which a query or a full-text table may use.
        if let Some(rowid) = rowid.as_ref().filter(|_| {
            key.is_none() && definition.restriction.is_none() && values.len() < MAX_COLUMNS
        }) {
            columns.push(rowid.0[0].name.clone());
            values.push(rowid.0[0].name.clone());
            key = Some(rowid.clone());
        }
        let plain: Vec<&str> = values.iter().map(String::as_str).collect();
        let rows = match key
            .filter(|key| key.0.iter().all(|part| !part.collate.contains(UNKNOWN_ORDER)))
        {
            Some(key) => {
                let order = rowid.unwrap_or_else(|| key.clone());
                Rows::ByKey(Keyed::new(shape, values.join(", "), key, order).into())
            }
            None if shape.is_sorted_by_values => {
                let order = order_by(&shape.by_values(&Vec::from_iter(
                    written.into_iter().zip(columns.iter().map(String::as_str)),
                )));
                let (name, select) = (quote(&helper_name("rows")), shape.select(&plain, &[], &[]));
                // The OFFSET makes SQLite compute each mask once.
                Rows::Together(format!(
                    "WITH {name} ({}) AS ({select} LIMIT -1 OFFSET 0) SELECT * FROM {name}{order}",
                    columns.join(", ")
                ))
            }
            None => Rows::Together(shape.select(&plain, &[], &shape.key)),
        };
        Ok(Feed { target: format!("main.{}", quote(&shape.name)), columns, rows })
    }

    fn virtual_table(&mut self, entry: &Entry, stored: &Object) -> Result<()> {
        let Planned { connection, catalog, .. } = self.planned;
        let (name, definition) =
            (quote(&stored.name), without_comments(first_statement(stored.definition())));
        let suffixes =
            if let Kind::Virtual(module) = &stored.kind { shadow_suffixes(module) } else { &[] };
        if suffixes.is_empty()
            || self
                .objection(Author::Server, &format!("SELECT * FROM {RESERVED_SCHEMA}.{name}"))?
                .is_some()
        {
            // It holds no data, or fails on the copy as it does on the file.
            self.statements.push((
                "table",
                stored.name.clone(),
                format!("CREATE VIRTUAL TABLE {name} {definition}"),
            ));
            return Ok(());
        }
        self.schema_rows
            .create(connection, &format!("CREATE VIRTUAL TABLE main.{name} {definition}"))?;
        let mut unit = Unit::of(entry);
        let mut copied = vec![stored];
        if let Some(full_text) = full_text(stored) {
            let (kept, command) = match full_text.content.as_deref() {
                None => (&["config", "content"][..], "rebuild"),
                // Its owner may index other text than its content's, or have none. Merging drops what was deleted.
                Some(_) if matches!(entry.exposure, Exposure::Whole) => (suffixes, "optimize"),
                Some(_) => (&["config"][..], "rebuild"),
            };
            copied = kept
                .iter()
                .filter_map(|suffix| catalog.find(&format!("{}_{suffix}", stored.name)))
                .collect();
            unit.command = Some((
                format!("INSERT INTO main.{name} ({name}) VALUES ('{command}')"),
                Slice::default(),
            ));
        }
        for table in copied {
            let (columns, table) = (connection.stored_columns(&table.name)?, quote(&table.name));
            let rows = Rows::Together(format!("SELECT * FROM {RESERVED_SCHEMA}.{table}"));
            let columns = columns.iter().map(|column| quote(&column.name)).collect();
            unit.tables.push(Slices::new(Feed { target: format!("main.{table}"), columns, rows }));
        }
        self.units.push(unit);
        Ok(())
    }
}
