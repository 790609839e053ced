//! Three tables with keys, indexes, views and triggers of every kind, and rules that withhold some of each.

use fastrand::Rng;

use crate::support::Scratch;

pub const TABLES: [&str; 3] = ["t0", "t1", "t2"];
const ROWS: u32 = 24;
const TYPES: &[&str] =
    &["INTEGER", "TEXT", "REAL", "NUMERIC", "", "BLOB", "DATETIME", "VARCHAR(9)"];
const COLLATIONS: &[&str] = &["", "", "COLLATE NOCASE", "COLLATE RTRIM"];
/// They collide under one affinity or collation, and not under another.
pub const VALUES: &[&str] = &[
    "NULL",
    "5",
    "5.0",
    "'5'",
    "'05'",
    "' 5'",
    "7",
    "'7'",
    "-1",
    "0.5",
    "'0.5'",
    "'9'",
    "'a'",
    "'A'",
    "'a '",
    "'ab'",
    "'b'",
    "''",
    "'2024-01'",
    "x'61'",
    "x'6162'",
];

pub struct World {
    pub scratch: Scratch,
    pub rules: String,
    /// Makes a database that holds what the agent should see, and no index.
    pub visible_script: String,
}

pub fn pick<'a>(random: &mut Rng, items: &[&'a str]) -> &'a str {
    items[random.usize(..items.len())]
}

impl World {
    /// `secret` decides everything that the rules withhold, and `shape` all the rest.
    pub fn new(shape: u64, secret: u64) -> Self {
        let mut parts = Parts {
            shape: Rng::with_seed(shape),
            secret: Rng::with_seed(secret),
            script: "PRAGMA foreign_keys = 0; BEGIN; CREATE TABLE vault (x);".into(),
            rules: "tables.vault.hidden = true\n".into(),
            visible_script: String::new(),
        };
        for table in TABLES {
            parts.table(table);
        }
        let views =
            "CREATE VIEW joined AS SELECT t0.id, t0.a, t1.b, t1.c, t0.m FROM t0 JOIN t1 USING (id);
            CREATE VIEW ruled AS SELECT id, a, b, c, m FROM t2";
        parts.script += &format!("{views};");
        parts.rules += "tables.ruled.rows = 'id % 3 <> 0'\n";
        parts.visible_script += &format!("{views} WHERE id % 3 <> 0");
        if parts.shape.bool() {
            parts.script += "ANALYZE;";
        }
        let Parts { script, rules, visible_script, .. } = parts;
        Self { scratch: Scratch::with(&(script + "COMMIT")), rules, visible_script }
    }
}

struct Parts {
    shape: Rng,
    secret: Rng,
    script: String,
    rules: String,
    visible_script: String,
}

impl Parts {
    fn table(&mut self, name: &str) {
        let shape = &mut self.shape;
        let hidden = pick(shape, &["pay", "pay", "_rowid_", "rowid"]);
        let (is_masked, is_filtered) = (shape.bool(), shape.bool());
        let plain = ["a", "b", "c"]
            .map(|column| format!("{column} {} {}", pick(shape, TYPES), pick(shape, COLLATIONS)));
        let plain = plain.join(", ");
        let (key, options) = [
            (", PRIMARY KEY (id)", ""),
            (", PRIMARY KEY (id DESC)", "WITHOUT ROWID"),
            (", UNIQUE (id), FOREIGN KEY (id) REFERENCES t0 (id)", ""),
            (", PRIMARY KEY (id, m)", ""),
            ("", ""),
        ][shape.usize(..5)];
        self.script += &format!(
            "CREATE TABLE {name} (id INTEGER, {plain}, m INT, {hidden} INT, open INT {key}) {options};
            CREATE TRIGGER {name}_log AFTER INSERT ON {name} BEGIN INSERT INTO vault VALUES (new.{hidden}); END;"
        );
        for number in 0..shape.usize(..5) {
            let sum = format!("id % 2 + {hidden}");
            let terms = [
                "a",
                "a",
                "b",
                "c DESC",
                "b COLLATE NOCASE",
                "m",
                hidden,
                hidden,
                "open",
                "lower(a)",
                &sum,
            ];
            let columns: Vec<&str> = (0..shape.usize(1..4)).map(|_| pick(shape, &terms)).collect();
            let condition =
                pick(shape, &["", "", "", "WHERE a IS NOT NULL", "WHERE open", "WHERE id > 4"]);
            self.script += &format!(
                "CREATE INDEX {name}_{number} ON {name} ({}) {condition};",
                columns.join(", ")
            );
        }
        self.rules += &format!("tables.{name}.hide = ['{hidden}', 'open']\n");
        if is_masked {
            self.rules += &format!("tables.{name}.mask.m = 'm / 10'\n");
        }
        if is_filtered {
            let filter = pick(shape, &["open", "open = 1", "open AND # >= 0", "open AND id > 0"]);
            self.rules += &format!("tables.{name}.rows = '{}'\n", filter.replace('#', hidden));
        }
        self.visible_script += &format!("CREATE TABLE {name} (id INTEGER, {plain}, m INT);");

        let three = |random: &mut Rng| [0; 3].map(|_| pick(random, VALUES)).join(", ");
        for id in (2..=ROWS).step_by(2) {
            let (values, m) = (three(shape), shape.u8(4..8));
            let stored = if is_masked { m * 10 + self.secret.u8(..10) } else { m };
            self.script += &format!(
                "INSERT INTO {name} VALUES ({id}, {values}, {stored}, {}, 1);",
                self.secret.u8(..)
            );
            self.visible_script += &format!("INSERT INTO {name} VALUES ({id}, {values}, {m});");
            if is_filtered && self.secret.bool() {
                self.script += &format!(
                    "INSERT INTO {name} VALUES ({}, {}, 55, 9, 0);",
                    id + 1,
                    three(&mut self.secret)
                );
            }
        }
    }
}
