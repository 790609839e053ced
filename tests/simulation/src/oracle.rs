//! The oracle: a plain SQLite database in memory that gets each commit which the owner has made,
//! and so knows what the agent should see in every committed state.

use std::{path::Path, rc::Rc};

use fastrand::Rng;
use rusqlite::{Connection, OpenFlags, Statement};
use shop_sql_sqlite::connection::encode_row;

use crate::world::World;

/// A query's rows, encoded and sorted.
pub type Rows = Vec<Vec<u8>>;

/// What the agent sees of a whole database.
#[derive(Clone, PartialEq)]
pub struct Sight {
    /// Whether the table `later`, which migrations create and drop, exists.
    pub has_later_table: bool,
    /// The rows of the world's queries, or of the first few.
    pub results: Vec<Rows>,
}

pub struct Oracle {
    world: Rc<World>,
    db: Connection,
    /// The statements of every commit so far.
    commits: Vec<String>,
    /// The sight of every state since `start_call`.
    sights: Vec<Sight>,
}

impl Oracle {
    pub fn new(world: Rc<World>) -> Self {
        let db = open(":memory:".as_ref());
        let commits = world.fill.clone();
        let script =
            [&world.file_settings, &world.create.concat(), &commits.join(";"), &world.oracle_views];
        db.execute_batch(&script.map(String::as_str).join(";"))
            .expect("the generated schema is valid");
        Self { world, db, commits, sights: Vec::new() }
    }

    /// Applies a transaction that the owner has committed.
    pub fn commit(&mut self, statements: String) {
        self.db.execute_batch(&statements).expect("it ran for the owner");
        self.commits.push(statements);
        if !self.sights.is_empty() {
            self.sights.push(self.present_sight());
        }
    }

    /// From here on, only the present state and later ones are right answers.
    pub fn start_call(&mut self) {
        self.sights = vec![self.present_sight()];
    }

    pub fn end_call(&mut self) {
        self.sights.clear();
    }

    /// Whether some state since the start of the call gives these results.
    pub fn allows(&self, seen: &Sight) -> bool {
        let agrees = |sight: &Sight| {
            sight.has_later_table == seen.has_later_table
                && sight.results.starts_with(&seen.results)
        };
        self.sights.iter().any(agrees)
    }

    /// For each right answer, the queries whose rows differ from it.
    pub fn differences(&self, seen: &Sight) -> Vec<Vec<&str>> {
        let differing = |sight: &Sight| {
            let numbers = (0..seen.results.len())
                .filter(|&number| sight.results[number] != seen.results[number]);
            numbers.map(|number| self.world.queries[number].for_agent.as_str()).collect()
        };
        self.sights.iter().map(differing).collect()
    }

    /// Writes a new database with the present state and then `change`. Its tables are created in a
    /// random order, so each may lie in pages that are another's in the owner's file.
    pub fn write_database(&self, path: &Path, change: &str, is_wal: bool, random: &mut Rng) {
        let mut create = self.world.create.clone();
        random.shuffle(&mut create);
        let script = format!(
            "{} PRAGMA synchronous = OFF; BEGIN; {} {}; {change}; COMMIT; PRAGMA journal_mode = {}",
            self.world.file_settings,
            create.concat(),
            self.commits.join(";"),
            if is_wal { "WAL" } else { "DELETE" },
        );
        open(path).execute_batch(&script).expect("it ran before");
    }

    fn present_sight(&self) -> Sight {
        let rows = |sql: &str| sorted_rows(self.db.prepare(sql).unwrap()).unwrap();
        Sight {
            has_later_table: self.db.table_exists(None, "later").unwrap(),
            results: self.world.queries.iter().map(|query| rows(&query.for_oracle)).collect(),
        }
    }
}

/// Runs a statement to its end.
pub fn sorted_rows(mut statement: Statement) -> rusqlite::Result<Rows> {
    let width = statement.column_count();
    let (mut cursor, mut rows) = (statement.raw_query(), Vec::new());
    while let Some(row) = cursor.next()? {
        let mut bytes = Vec::new();
        encode_row(row, width, &mut bytes);
        rows.push(bytes);
    }
    rows.sort_unstable();
    Ok(rows)
}

/// In this process the default file layer is the server's, which cannot write.
fn open(path: &Path) -> Connection {
    let db = Connection::open_with_flags_and_vfs(path, OpenFlags::default(), c"unix").unwrap();
    db.execute_batch("PRAGMA foreign_keys = OFF").unwrap();
    db
}
