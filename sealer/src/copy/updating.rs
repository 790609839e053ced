//! The copy, and the pass that brings it up to date with one snapshot.

use std::{collections::HashMap, rc::Rc};

use shop_sql_config::Policy;
use shop_sql_rules::plan::Planned;
use shop_sql_sqlite::{
    allowance,
    catalog::Placement,
    connection::{Connection, ParsedSchema},
    error::{Error, Result},
    reserved::RESERVED_SCHEMA,
    storage::{Files, PAGE_BYTES, WritableFile, watching_the_clock},
};
use shop_sql_syntax::names::quote;

use super::{
    layout::{lay_out, put_stand_ins_in_force},
    schema_rows::SchemaRows,
    setbacks::Setbacks,
    slices::{Reading, Slices, Way},
    unit::Unit,
};
use crate::pages::{Draft, PageLog, SourcePages};

/// This many rows of each index are analysed. Reading all of them would add a fifth to the time.
const ROWS_ANALYSED: u32 = 100_000;
/// While a table is first filled with care, its rows are written whenever this many bytes wait.
const BATCH_BYTES: usize = 1 << 20;

pub struct Copy {
    pub planned: Planned,
    pub draft: Rc<Draft>,
    pub source: Rc<SourcePages>,
    pub schema: ParsedSchema,
    units: Vec<Unit>,
    schema_rows: SchemaRows,
    /// The tables of this level have the statements under which rows are written.
    writable_level: Option<usize>,
    pub is_complete: bool,
    /// It may hold half a change, or rows of a torn read.
    pub is_spoilt: bool,
}

/// How one pass goes about it.
pub struct Pace<'a> {
    pub way: Way,
    pub confirm: &'a dyn Fn() -> Result<()>,
}

impl Copy {
    /// Creates every table, without its rows.
    pub fn new(
        planned: Planned,
        draft: Rc<Draft>,
        files: &Files,
        setbacks: &mut Setbacks,
    ) -> Result<Self> {
        let connection = &planned.connection;
        let source = SourcePages::new(
            connection.own_number(&format!("PRAGMA {RESERVED_SCHEMA}.page_size"))? as usize,
        )?;
        source.observe(files);
        configure(connection, &planned.policy)?;
        let (schema, mut schema_rows) = (ParsedSchema::of(connection)?, SchemaRows::default());
        let units = connection
            .as_server(|| allowance::unwatched(|| lay_out(&planned, &mut schema_rows, setbacks)))?;
        Ok(Self {
            planned,
            draft,
            source,
            schema,
            units,
            schema_rows,
            writable_level: None,
            is_complete: false,
            is_spoilt: true,
        })
    }

    /// Goes on with another connection. False if that has another schema.
    pub fn reconnect(&mut self, connection: Connection, files: &Files) -> Result<bool> {
        let schema = ParsedSchema::of(&connection)?;
        let page_bytes =
            connection.own_number(&format!("PRAGMA {RESERVED_SCHEMA}.page_size"))? as usize;
        if !schema.has_same_rows(&self.schema) || page_bytes != self.source.page_bytes {
            return Ok(false);
        }
        self.source.observe(files);
        configure(&connection, &self.planned.policy)?;
        (self.planned.connection, self.schema) = (connection, schema);
        put_stand_ins_in_force(&self.planned, &self.units).map(|()| true)
    }

    /// Closes the connection, and with it the database's files.
    pub fn disconnect(&mut self) -> Result<()> {
        self.planned.connection = Connection::open(&Files::sample(&[]), Placement::Main(None))?;
        Ok(())
    }

    pub fn reads_the_clock(&self) -> bool {
        self.units.iter().any(|unit| unit.reads_the_clock)
    }

    /// Call at the start of each run.
    pub fn let_time_pass(&mut self) {
        self.units.iter_mut().filter(|unit| unit.reads_the_clock).for_each(Unit::make_stale);
    }

    /// Call whenever the database may have changed.
    pub fn doubt(&mut self) {
        for unit in &mut self.units {
            unit.tables.iter_mut().for_each(Slices::doubt_removals);
            if unit.depends_on_everything {
                unit.make_stale();
            }
        }
    }

    pub fn fresh_slices(&mut self) -> usize {
        self.units.iter_mut().flat_map(Unit::slices).filter(|slice| slice.is_fresh).count()
    }

    /// Whether a new copy would be much smaller.
    pub fn is_wasteful(&self) -> Result<bool> {
        let free = self.planned.connection.own_number("PRAGMA main.freelist_count")? as u64
            * PAGE_BYTES as u64;
        Ok(free > (self.draft.length() / 8).max(1 << 20))
    }

    /// Refreshes every stale slice. False if the differences are too many to hold.
    pub fn advance(&mut self, pace: &Pace, setbacks: &mut Setbacks) -> Result<bool> {
        let Self {
            planned,
            draft,
            source,
            units,
            schema_rows,
            writable_level,
            is_complete,
            is_spoilt,
            ..
        } = self;
        let connection = &planned.connection;
        // Otherwise each write is a transaction of its own, which outlasts a torn read.
        let is_one_transaction = pace.way == Way::Direct;
        if !is_one_transaction {
            allowance::unwatched(|| connection.own_sql("COMMIT"))?;
        }
        *is_spoilt = is_one_transaction;
        let max_bytes = planned.policy.limits.memory_bytes() as usize / 8;
        let mut pass = Pass {
            connection,
            logs: [&source.log, &draft.log],
            pace,
            max_bytes,
            units,
            schema_rows,
            writable_level,
            is_spoilt,
        };
        let fits = connection.as_server(|| {
            for at in 0..pass.units.len() {
                setbacks.take_in_hand(planned.plan.entry(&pass.units[at].name));
                if pass.units[at].note_changes(pass.logs) && !pass.refresh(at, *is_complete)? {
                    return Ok(false);
                }
            }
            setbacks.take_in_hand(None);
            pass.make_writable(None)?;
            if !*is_complete {
                pass.write(|pass| {
                    pass.schema_rows.put_back(connection)?;
                    connection.own_sql("ANALYZE main")
                })?;
            }
            Ok::<_, Error>(true)
        })?;
        if fits && is_one_transaction {
            (pace.confirm)()?;
            allowance::unwatched(|| connection.own_sql("COMMIT"))?;
        }
        (*is_complete, *is_spoilt) = (*is_complete || fits, !fits);
        Ok(fits)
    }
}

fn configure(connection: &Connection, policy: &Policy) -> Result<()> {
    connection.allow_copying()?;
    let settings = [
        format!("page_size = {PAGE_BYTES}"),
        "journal_mode = OFF".into(),
        // What is deleted is then overwritten.
        "secure_delete = ON".into(),
        format!("max_page_count = {}", (policy.sealed.max_mib << 20) / PAGE_BYTES as u64),
        format!("cache_size = -{}", (policy.limits.memory_mib << 10).min(64 << 10) / 4),
        format!("analysis_limit = {ROWS_ANALYSED}"),
    ];
    settings.iter().try_for_each(|setting| connection.own_sql(&format!("PRAGMA main.{setting}")))
}

struct Pass<'a> {
    connection: &'a Connection,
    /// The database's, and the copy's.
    logs: [&'a PageLog; 2],
    pace: &'a Pace<'a>,
    max_bytes: usize,
    units: &'a mut [Unit],
    schema_rows: &'a mut SchemaRows,
    writable_level: &'a mut Option<usize>,
    is_spoilt: &'a mut bool,
}

impl Pass<'_> {
    fn refresh(&mut self, at: usize, has_statistics: bool) -> Result<bool> {
        let (connection, level, mut way) = (self.connection, self.units[at].level, self.pace.way);
        if *self.writable_level != Some(level) {
            self.make_writable(None)?;
        }
        self.units[at].choose_cutting(connection)?;
        if way == Way::Direct {
            self.make_writable_for(at)?;
            // A virtual table starts with rows of its own, without which no rule that reads it would have compiled.
            for table in self.units[at].tables.iter().filter(|table| table.feed.keyed().is_none()) {
                connection.own_sql(&format!("DELETE FROM {}", table.feed.target))?;
            }
            if let Some(transfer) = self.units[at].transfer.clone() {
                // With the same indexes on both sides, SQLite copies those as they are too.
                self.create_indexes(at)?;
                connection.own_sql(&transfer)?;
                way = Way::Transferred;
            }
        }
        let (copy, source) = (self.units[at].reads_the_copy.then_some(self.logs[1]), self.logs[0]);
        let reading = Reading {
            connection,
            source,
            copy,
            confirm: self.pace.confirm,
            max_bytes: self.max_bytes,
        };
        for table in 0..self.units[at].tables.len() {
            let mut slice = 0;
            while let Some(stale) =
                self.units[at].tables[table].all[slice..].iter().position(|slice| !slice.is_fresh)
            {
                let unit = &mut self.units[at];
                slice += stale;
                let (fits, read_the_clock) =
                    watching_the_clock(|| unit.tables[table].refresh(slice, &reading, way));
                unit.reads_the_clock |= read_the_clock;
                if !fits? {
                    return Ok(false);
                }
                // The one slice that is left has no row in the copy yet, so no unique value can be in the way.
                let Slices { all, waiting, .. } = &unit.tables[table];
                if !unit.is_filled
                    && unit.command.is_none()
                    && slice + 2 == all.len()
                    && *waiting > BATCH_BYTES.min(self.max_bytes / 2)
                {
                    self.write_differences(at)?;
                }
            }
        }
        if self.units[at].is_waiting()
            || !self.units[at].is_filled
            || self.units[at].command.is_some()
        {
            self.finish(at, &reading, has_statistics)?;
        }
        Ok(true)
    }

    fn finish(&mut self, at: usize, reading: &Reading, has_statistics: bool) -> Result<()> {
        let connection = self.connection;
        self.write_differences(at)?;
        self.write(|pass| {
            pass.create_indexes(at)?;
            let unit = &mut pass.units[at];
            if let Some((command, slice)) = &mut unit.command {
                // The table has cached what it read of its tables before.
                pass.schema_rows.redefine(connection, &HashMap::new())?;
                slice.listen(reading, || {
                    connection.own_sql(command)?;
                    // A later rule may search the table.
                    connection.flush_virtual_tables()
                })?;
                slice.is_fresh = true;
            } else if has_statistics && unit.has_outgrown_its_statistics(connection)? {
                connection.own_sql(&format!("ANALYZE main.{}", quote(&unit.name)))?;
                // A worker then reads the statistics again.
                connection.reload_schema("main")?;
            }
            Ok(())
        })?;
        self.units[at].is_filled = true;
        self.note_own_writes(at)
    }

    fn write_differences(&mut self, at: usize) -> Result<()> {
        if self.units[at].is_waiting() {
            self.make_writable_for(at)?;
            self.write(|pass| pass.units[at].write_differences(pass.connection))?;
            self.note_own_writes(at)?;
        }
        Ok(())
    }

    /// Later tables must hear of them, and they make none of this one's slices stale.
    fn note_own_writes(&mut self, at: usize) -> Result<()> {
        self.connection.empty_caches(true)?;
        self.units[at].noted[1] = self.logs[1].now();
        Ok(())
    }

    fn create_indexes(&mut self, at: usize) -> Result<()> {
        self.schema_rows
            .create_indexes(self.connection, std::mem::take(&mut self.units[at].indexes))
    }

    fn make_writable_for(&mut self, at: usize) -> Result<()> {
        if self.units[at].statements.is_some() {
            self.make_writable(Some(self.units[at].level))
        } else {
            Ok(())
        }
    }

    /// A whole level changes at once, since SQLite must then read all of the schema again.
    fn make_writable(&mut self, level: Option<usize>) -> Result<()> {
        let earlier = std::mem::replace(self.writable_level, level);
        if earlier == level {
            return Ok(());
        }
        self.write(|pass| {
            let concerned =
                pass.units.iter().filter(|unit| [earlier, level].contains(&Some(unit.level)));
            let statements = concerned.filter_map(|unit| {
                Some((
                    unit.name.as_str(),
                    unit.statements.as_ref()?[usize::from(level != Some(unit.level))].as_str(),
                ))
            });
            pass.schema_rows.redefine(pass.connection, &statements.collect())
        })
    }

    /// Runs statements that read nothing of the database, and that must not be stopped halfway.
    fn write(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        allowance::unwatched(|| {
            if std::mem::replace(self.is_spoilt, true) {
                return work(self);
            }
            self.connection.own_sql("BEGIN")?;
            work(self)?;
            self.schema_rows.put_back(self.connection)?;
            self.connection.own_sql("COMMIT")?;
            *self.is_spoilt = false;
            Ok(())
        })
    }
}
