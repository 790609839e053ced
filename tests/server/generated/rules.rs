//! Random rules and stored views, with an oracle that runs them on the real tables exactly as they are written.

use fastrand::Rng;
use rusqlite::Connection;

use super::world::pick;

/// The stored views whose definitions are random.
pub const STORED_VIEWS: [&str; 3] = ["s0", "s1", "s2"];

const TYPES: &[&str] = &["TEXT", "TEXT", "TEXT", "INTEGER", "INT", "REAL", "NUMERIC", "", ""];
const STRICT_TYPES: &[&str] = &["TEXT", "ANY"];
const COLLATIONS: &[&str] = &["BINARY", "BINARY", "NOCASE"];
/// They are equal under one affinity, and not under another.
const VALUES: &[&str] = &["0", "1", "1", "2", "2", "3", "'1'", "'2'", "'02'", "1.5", "'x'"];

/// Each a mask of the column `#`, and the type that the docs give it. Without one, it compares as its expression does.
const MASKS: &[(&str, Option<&str>)] = &[
    ("length(#)", Some("INTEGER")),
    ("CAST(# AS INT) / 2", Some("INTEGER")),
    ("# || ''", Some("TEXT")),
    ("CAST(# AS TEXT)", Some("TEXT")),
    ("json_array(#) ->> 0", None),
    ("iif(# > 1, 2, '1')", None),
];

/// A database, a policy, and an oracle. In the oracle, a plain name is a table with all its real columns, which holds
/// the visible rows and the masked values.
pub struct Case {
    pub script: String,
    pub rules: String,
    pub oracle: Connection,
    /// The table or view that has the random rule.
    pub ruled: &'static str,
    /// The oracle's query for what the agent should see of `ruled`.
    pub truth: String,
    random: Rng,
    /// The names of all columns. They are few, so that they often shadow each other.
    names: [&'static str; 4],
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let names = ["a", "b", "c", pick(&mut random, &["k", "k", "oid", "rowid", "_rowid_"])];
        let oracle = Connection::open_in_memory().unwrap();
        oracle
            .execute_batch("ATTACH ':memory:' AS unrestricted; PRAGMA automatic_index = OFF")
            .unwrap();
        let rules = "access.tools = ['query_database', 'list_tables']\n".into();
        let mut case = Self {
            script: String::new(),
            rules,
            oracle,
            ruled: "d",
            truth: String::new(),
            random,
            names,
        };
        case.add_table("t", true);
        case.add_table("u", true);
        let [first, second, _] = case.add_table("d", false);
        case.add_computed_views();
        for name in STORED_VIEWS {
            let sql = case.valid_stored_view();
            case.add_stored_view(name, &sql);
        }
        case.add_random_rule(first, second);
        case
    }

    fn three_names(&mut self) -> [&'static str; 3] {
        let mut names = self.names;
        self.random.shuffle(&mut names);
        [names[0], names[1], names[2]]
    }

    /// Returns the names of its columns.
    fn add_table(&mut self, table: &str, may_have_rules: bool) -> [&'static str; 3] {
        let names = self.three_names();
        let random = &mut self.random;
        let options = pick(random, &["", "", "", "", "STRICT", "WITHOUT ROWID"]);
        let types = if options == "STRICT" { STRICT_TYPES } else { TYPES };
        let collations = names.map(|_| pick(random, COLLATIONS));
        let mut parts: Vec<String> = (0..3)
            .map(|at| format!("{} {} COLLATE {}", names[at], pick(random, types), collations[at]))
            .collect();
        if options == "WITHOUT ROWID" {
            parts.push(format!("PRIMARY KEY ({})", names.join(", ")));
        }
        let rows = [0; 6]
            .map(|_| format!("({})", names.map(|_| pick(random, VALUES)).join(", ")))
            .join(", ");
        let create = |name: &str| {
            format!(
                "CREATE TABLE {name} ({}) {options}; INSERT OR IGNORE INTO {name} VALUES {rows};\n",
                parts.join(", ")
            )
        };
        self.script += &create(table);

        let mut script =
            create(&format!("unrestricted.{table}")) + &create(&format!("main.{table}"));
        let mut hidden = None;
        if may_have_rules && random.u8(..3) == 0 {
            let name = pick(random, &names);
            hidden = Some(name);
            self.rules += &format!("tables.{table}.hide = ['{name}']\n");
        }
        if may_have_rules && random.bool() {
            self.rules += &format!("tables.{table}.rows = '{} <> 1'\n", names[1]);
            script += &format!("DELETE FROM main.{table} WHERE {} = 1;", names[1]);
        }
        if may_have_rules && hidden != Some(names[0]) && random.bool() {
            let [masked, second, third] = names;
            let (mask, declared) = MASKS[random.usize(..MASKS.len())];
            let mask = mask.replace('#', masked);
            self.rules += &format!("tables.{table}.mask.{masked} = \"{mask}\"\n");
            let value = declared
                .map_or(format!("({mask})"), |declared| format!("CAST({mask} AS {declared})"));
            script += &format!(
                "CREATE TEMP VIEW {table} AS SELECT {value} COLLATE {} AS {masked}, {second}, {third} FROM main.{table}",
                collations[0]
            );
        }
        self.oracle.execute_batch(&script).unwrap();
        names
    }

    /// Views for rules to read: `first` has no rule, `filtered` has one, and `computed` is the policy's own.
    fn add_computed_views(&mut self) {
        self.add_stored_view("first", "SELECT * FROM t");
        let sql = self.computed_columns(&["t", "u"]);
        self.add_stored_view("filtered", &sql);
        self.rules += "tables.filtered.rows = '1'\n";
        let sql = self.computed_columns(&[
            "unrestricted.t",
            "unrestricted.u",
            "unrestricted.d",
            "filtered",
        ]);
        self.oracle.execute_batch(&format!("CREATE TEMP VIEW computed AS {sql}")).unwrap();
        self.rules += &format!("views.computed.sql = \"{sql}\"\n");
    }

    /// A query with three named results, which reads no hidden column and no rowid.
    fn computed_columns(&mut self, sources: &[&str]) -> String {
        let source = pick(&mut self.random, sources);
        let real = self.oracle.prepare(&format!("SELECT * FROM {source}")).unwrap();
        let mut readable: Vec<String> = real.column_names().map(String::from).collect();
        drop(real);
        readable.retain(|name| !self.rules.contains(&format!("tables.{source}.hide = ['{name}']")));
        let results = self.three_names().map(|name| {
            let column = &readable[self.random.usize(..readable.len())];
            format!("{} AS {name}", pick(&mut self.random, forms('X', 0)).replace("%N", column))
        });
        format!("SELECT {} FROM {source}", results.join(", "))
    }

    fn add_stored_view(&mut self, name: &str, sql: &str) {
        self.script += &format!("CREATE VIEW {name} AS {sql};\n");
        self.oracle.execute_batch(&format!("CREATE TEMP VIEW {name} AS {sql}")).unwrap();
    }

    /// A row filter on `d`, a mask of its column `first`, or a view of the policy.
    fn add_random_rule(&mut self, first: &str, second: &str) {
        let condition = self.valid('C', "SELECT 1 FROM unrestricted.d WHERE #");
        match self.random.u8(..4) {
            0 | 1 => {
                self.rules += &format!("tables.d.rows = \"{condition}\"");
                self.truth = format!("SELECT * FROM unrestricted.d WHERE {condition}");
            }
            2 => {
                self.rules += &format!(
                    "tables.d = {{ columns = ['{first}', '{second}'], mask.{first} = \"{condition}\" }}"
                );
                self.truth =
                    format!("SELECT ({condition}) AS {first}, {second} FROM unrestricted.d");
            }
            _ => {
                self.ruled = "v";
                self.truth = self.valid('V', "#");
                self.rules += &format!("views.v.sql = \"{}\"", self.truth);
            }
        }
    }

    /// SQL of this kind that compiles in place of the `#` of `around`.
    fn valid(&mut self, kind: char, around: &str) -> String {
        loop {
            let depth = self.random.u32(1..4);
            let sql = self.made(kind, depth);
            if self.oracle.prepare(&around.replace('#', &sql)).is_ok() {
                return sql;
            }
        }
    }

    /// A query that names nothing that only rules can.
    fn valid_stored_view(&mut self) -> String {
        loop {
            let sql = self.valid('V', "#");
            if !sql.contains("unrestricted") && !sql.contains("computed") {
                return sql;
            }
        }
    }

    /// Random SQL of one kind. In a form, `%` and a letter stand for SQL of that kind.
    fn made(&mut self, kind: char, depth: u32) -> String {
        if kind == 'N' {
            return pick(&mut self.random, &self.names).into();
        }
        let mut parts = pick(&mut self.random, forms(kind, depth)).split('%');
        let mut sql = parts.next().unwrap().to_owned();
        for part in parts {
            sql += &self.made(part.as_bytes()[0].into(), depth.saturating_sub(1));
            sql += &part[1..];
        }
        sql
    }
}

/// No form leaves SQLite a choice of rows.
fn forms(kind: char, depth: u32) -> &'static [&'static str] {
    match kind {
        // The name of a table or view.
        'P' => &[
            "t",
            "u",
            "first",
            "filtered",
            "filtered",
            "computed",
            "computed",
            "unrestricted.t",
            "unrestricted.u",
        ],
        // One source.
        'T' if depth == 0 => &["%P", "%P", "%P p", "%P AS d"],
        'T' => &[
            "%P",
            "%P",
            "%P p",
            "(SELECT * FROM %F) p",
            "(SELECT DISTINCT * FROM %T)",
            "(SELECT * FROM %P ORDER BY 2, 1, 3 LIMIT 2)",
            "(SELECT %N FROM %P UNION ALL SELECT %E FROM %P)",
        ],
        // A joined source. Its alias is its own, since `*` can fail on two sources with one alias.
        'J' => &["%P", "%P", "%P q", "(SELECT * FROM %T) q", "(SELECT DISTINCT * FROM %T)"],
        // What follows FROM.
        'F' => &[
            "%T",
            "%T",
            "%T",
            "%T",
            "%T",
            "%T NATURAL JOIN %J",
            "%T JOIN %J USING (%N)",
            // With a whole table on the right, live hiding can deny this join.
            "%T FULL JOIN (SELECT * FROM %P) USING (%N)",
            "%T LEFT JOIN %J ON %C",
        ],
        // A column of a view.
        'X' => &[
            "%N",
            "%N + 0",
            "%N + 0",
            "+%N",
            "%N || ''",
            "upper(%N)",
            "coalesce(%N, 2)",
            "json_array(%N) ->> 0",
            "CASE WHEN %N > 0 THEN %N END",
            "CAST(%N AS TEXT)",
            "CAST(%N AS INT)",
            "(%N || '') COLLATE NOCASE",
        ],
        // An operand.
        'E' => &["%N", "%N", "%N", "%N", "%N", "p.%N", "q.%N", "d.%N", "d.%N", "%X", "2", "'2'"],
        // A condition.
        'C' if depth == 0 => &[
            "%E = %E",
            "%E = %E",
            "%E < %E",
            "%E IS NOT %E",
            "%N > 1",
            "%E IN (%E, %E)",
            "%E BETWEEN %E AND %E",
            "CASE %E WHEN %E THEN 1 ELSE 0 END",
            "(%E, %E) = (%E, %E)",
        ],
        'C' => &[
            "%E IN (%Q)",
            "%E NOT IN (%Q)",
            "EXISTS (SELECT * FROM %F WHERE %C)",
            "NOT EXISTS (SELECT 1 FROM %P WHERE %C)",
            "%E = (SELECT max(%N) FROM %F)",
            "%E >= (SELECT %N FROM %P ORDER BY 1 LIMIT 1)",
            "(%E, %E) IN (SELECT %E, %E FROM %F)",
            "%E <= %E",
        ],
        // A query with one result.
        'Q' => &[
            "SELECT %E FROM %F",
            "SELECT %E FROM %F",
            "SELECT %E FROM %F WHERE %C",
            "VALUES (0) UNION SELECT %E FROM %F",
            "SELECT count(*) FROM %F",
            "WITH t AS (SELECT * FROM u) SELECT %E FROM %F",
            "WITH RECURSIVE r(x) AS (SELECT %N FROM %P UNION SELECT %N FROM %P, r WHERE x = %N) SELECT x FROM r",
            "SELECT %E AS %N FROM %F WHERE %C",
        ],
        // A view's query.
        'V' => &[
            "SELECT * FROM %F",
            "SELECT * FROM %F WHERE %C",
            "SELECT %N, %E AS x FROM %F WHERE %C",
            "SELECT * FROM %P EXCEPT SELECT * FROM %P WHERE %C",
            "SELECT * FROM %P ORDER BY 3 DESC, 1, 2 LIMIT 2",
            "SELECT %N, count(*) AS n FROM %F GROUP BY 1",
        ],
        _ => unreachable!("no form has %{kind}"),
    }
}
