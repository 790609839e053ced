//! Generates a whole database, its policy, and the queries by which the agent reads all of it.

use fastrand::Rng;

use crate::tables::{MARKER, Sql, Table, numbers};

/// Which reader a seed tries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hiding {
    /// A worker with no rules.
    None,
    /// A worker that applies the rules itself.
    Live,
    /// The sealer, and a worker on its copy.
    Sealed,
}

/// One thing that the agent reads.
pub struct Query {
    pub for_agent: String,
    pub for_oracle: String,
}

pub struct World {
    pub hiding: Hiding,
    /// The value of `limits.lock_ms`.
    pub lock_ms: u64,
    /// The statements that fix the file's page size, encoding and `auto_vacuum`.
    pub file_settings: String,
    /// For each table, the statements that create it. They can run in any order.
    pub create: Vec<String>,
    /// The statements that give the tables their first rows.
    pub fill: Vec<String>,
    /// The temporary views by which the oracle applies the rules.
    pub oracle_views: String,
    pub policy: String,
    pub queries: Vec<Query>,
    tables: Vec<Table>,
    /// For each virtual table, statements that change it, with `#` for a number.
    other_changes: Vec<String>,
    rows: u32,
}

impl World {
    pub fn generate(random: &mut Rng) -> Self {
        let hiding =
            random.choice([Hiding::Sealed, Hiding::Sealed, Hiding::Live, Hiding::None]).unwrap();
        let lock_ms = random.choice([0, 0, 0, 500]).unwrap();
        let file_settings = format!(
            "PRAGMA page_size = {}; PRAGMA encoding = '{}'; PRAGMA auto_vacuum = {};",
            random.choice([512, 512, 1024, 1024, 4096, 4096, 8192, 65536]).unwrap(),
            random.choice(["UTF-8", "UTF-8", "UTF-8", "UTF-8", "UTF-16le", "UTF-16be"]).unwrap(),
            random.choice(["NONE", "NONE", "FULL", "INCREMENTAL"]).unwrap(),
        );
        let policy = format!(
            "version = 2\naccess.tables = 'all'\naccess.hiding = '{}'\nlimits.timeout_ms = 600000\nlimits.lock_ms = {lock_ms}\n",
            if hiding == Hiding::Sealed { "sealed" } else { "live" },
        );
        let mut world = Self {
            hiding,
            lock_ms,
            file_settings,
            create: Vec::new(),
            fill: Vec::new(),
            oracle_views: String::new(),
            policy,
            queries: Vec::new(),
            tables: Vec::new(),
            other_changes: Vec::new(),
            rows: random.choice([40, 150, 150, 400]).unwrap(),
        };
        world.add_vault();
        for _ in 0..random.usize(1..=3) {
            world.add_table(Table::generate(&world.tables, hiding != Hiding::None, random));
        }
        world.add_views(random);
        world.add_virtual_tables(random);
        world
    }

    /// A statement that changes some rows.
    pub fn change(&self, random: &mut Rng) -> String {
        let n = random.u32(1..=self.rows);
        match random.u8(..8) {
            0 => insert_into_vault(n, n + 80),
            1 => format!("DELETE FROM vault WHERE n BETWEEN {n} AND {n} + 80"),
            2 if !self.other_changes.is_empty() => {
                random.choice(&self.other_changes).unwrap().replace('#', &n.to_string())
            }
            _ => random.choice(&self.tables).unwrap().change(self.rows, random),
        }
    }

    /// Statements that free pages of a visible table, and give them to the hidden one.
    pub fn hand_pages_to_the_vault(&self, random: &mut Rng) -> String {
        let (table, n) = (&random.choice(&self.tables).unwrap().name, random.u32(1..=self.rows));
        let first = random.u32(1000..9000);
        format!(
            "DELETE FROM {table} WHERE n BETWEEN {n} AND {n} + 60; {}",
            insert_into_vault(first, first + 90)
        )
    }

    /// Statements that rewrite every page of every ordinary table, so that a small cache spills.
    pub fn rewrite_everything(&self, random: &mut Rng) -> String {
        let step = random.u32(1..200);
        let update =
            |table: &Table| format!("UPDATE {} SET parent = (parent + {step}) % 200;", table.name);
        self.tables.iter().map(update).collect()
    }

    /// A statement that changes the schema. Some of them fail if they have run before.
    pub fn migration(&self, random: &mut Rng) -> String {
        let (table, n) = (&random.choice(&self.tables).unwrap().name, random.u32(..1_000_000));
        match random.u8(..6) {
            0 => format!("CREATE INDEX IF NOT EXISTS {table}_later ON {table} (parent)"),
            1 => format!("DROP INDEX IF EXISTS {table}_later"),
            2 => format!("ALTER TABLE {table} ADD COLUMN added_{n} DEFAULT {n}"),
            3 => format!("CREATE TABLE IF NOT EXISTS later AS SELECT n FROM {table}"),
            4 => "DROP TABLE IF EXISTS later".into(),
            _ => {
                "ALTER TABLE vault RENAME filler TO other; ALTER TABLE vault RENAME other TO filler"
                    .into()
            }
        }
    }

    /// The table `vault` has the other tables' columns, so that its pages could pass for theirs.
    fn add_vault(&mut self) {
        self.create.push(
            "CREATE TABLE vault (k INTEGER PRIMARY KEY, filler, n INT UNIQUE, tenant, parent, body, pin);"
                .into(),
        );
        self.fill.push(insert_into_vault(1, 30));
        if self.hiding != Hiding::None {
            self.policy += "tables.vault.hidden = true\n";
        }
    }

    fn add_table(&mut self, table: Table) {
        self.create.push(table.create.clone());
        self.fill.push(table.insert(1, self.rows));
        self.policy += &table.rules;
        self.oracle_views += &format!("CREATE TEMP VIEW seen_{} AS {};", table.name, table.meaning);
        self.add_query(&format!("SELECT {} FROM seen.{}", table.visible_columns, table.name));
        self.add_query(&format!(
            "SELECT count(*), sum(parent) FROM seen.{} WHERE n > 20",
            table.name
        ));
        self.tables.push(table);
    }

    fn add_views(&mut self, random: &mut Rng) {
        if random.bool() {
            let view = Sql("SELECT n, parent FROM seen.t0 WHERE n % 2".into());
            self.create.push(format!("CREATE VIEW odd AS {};", view.for_policy()));
            self.queries.push(Query {
                for_agent: "SELECT * FROM odd".into(),
                for_oracle: view.for_oracle(),
            });
        }
        if self.hiding != Hiding::None && random.bool() {
            let source = random.choice(["seen.t0", "unrestricted.t0"]).unwrap();
            let view = Sql(format!(
                "SELECT tenant, count(*) AS rows, sum(parent) AS total FROM {source} GROUP BY 1"
            ));
            self.policy += &format!("views.totals.sql = {:?}\n", view.for_policy());
            self.queries.push(Query {
                for_agent: "SELECT * FROM totals".into(),
                for_oracle: view.for_oracle(),
            });
        }
    }

    fn add_virtual_tables(&mut self, random: &mut Rng) {
        if random.u8(..3) == 0 {
            self.create.push("CREATE VIRTUAL TABLE geo USING rtree(id, low, high);".into());
            self.fill.push(format!(
                "{} INSERT INTO geo SELECT i, i, i + 2 FROM numbers",
                numbers(1, 70)
            ));
            self.other_changes
                .push("INSERT OR REPLACE INTO geo VALUES (#, # % 13, # % 13 + 30)".into());
            self.other_changes.push("DELETE FROM geo WHERE id BETWEEN # AND # + 20".into());
            self.add_query("SELECT * FROM geo WHERE high > 9");
        }
        for module in ["fts4", "fts5"] {
            if random.u8(..4) == 0 {
                let name = format!("words_{module}");
                self.create.push(format!("CREATE VIRTUAL TABLE {name} USING {module}(text);"));
                self.fill.push(format!(
                    "{} INSERT INTO {name} (rowid, text) SELECT i, 'w' || (i % 3) FROM numbers",
                    numbers(1, 40)
                ));
                self.other_changes.push(format!(
                    "INSERT OR REPLACE INTO {name} (rowid, text) VALUES (#, 'w1 w#')"
                ));
                self.other_changes
                    .push(format!("DELETE FROM {name} WHERE rowid BETWEEN # AND # + 9"));
                self.add_query(&format!("SELECT rowid, text FROM {name} WHERE {name} MATCH 'w1'"));
            }
        }
        // Only the sealer rebuilds a full-text table whose content has rules.
        let content = &self.tables[0];
        if self.hiding == Hiding::Sealed && content.suits_full_text && !content.rules.is_empty() {
            self.create.push(
                "CREATE VIRTUAL TABLE bodies USING fts5(body, content = t0, content_rowid = k);"
                    .into(),
            );
            self.queries.push(Query {
                for_agent: "SELECT rowid FROM bodies WHERE bodies MATCH 'public'".into(),
                for_oracle: "SELECT k FROM seen_t0".into(),
            });
        }
    }

    fn add_query(&mut self, sql: &str) {
        let sql = Sql(sql.into());
        self.queries.push(Query { for_agent: sql.for_policy(), for_oracle: sql.for_oracle() });
    }
}

fn insert_into_vault(first: u32, last: u32) -> String {
    format!(
        "{} INSERT OR IGNORE INTO vault SELECT i, 'b', i, 1, 1, printf('{MARKER} %.40c', 'x'), '{MARKER}' FROM numbers",
        numbers(first, last)
    )
}
