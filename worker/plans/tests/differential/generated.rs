//! Generates small databases of awkward values, and queries of the shapes that get plans.

use fastrand::Rng;

const COLUMNS: [&str; 5] = ["a", "b", "c", "d", "id"];
const TYPES: [&str; 9] = [
    "",
    "INT",
    "INT",
    "REAL",
    "NUMERIC",
    "TEXT",
    "TEXT COLLATE NOCASE",
    "TEXT COLLATE RTRIM",
    "COLLATE NOCASE",
];
/// Each column draws from one of these, so that some columns are tidy enough for a plan to last.
const VALUE_POOLS: [&[&str]; 8] = [
    &["0", "1", "2", "3", "NULL"],
    &["1", "2", "3", "4", "5", "-7"],
    &["0.5", "2.0", "-1.25", "3", "NULL"],
    &["'a'", "'b'", "'B2'", "''", "'1'", "'2'", "NULL"],
    &["'a'", "'A'", "'a '", "'b'", "'[1]'", "x'61'", "'a' || char(0) || 'b'", "'a' || char(0)"],
    &["1", "1.0", "'1'", "'1.0'", "' 1'", "'1x'", "2", "'2'", "0.0", "-0.0", "x'31'", "NULL"],
    &["9223372036854775807", "-9223372036854775807", "9007199254740993", "9007199254740992.0", "1"],
    &["0.1 + 0.2", "0.3", "'0.3'", "9e999", "'Inf'", "'1e0'", "1"],
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

pub fn database_script(random: &mut Rng) -> String {
    let mut script = String::new();
    for table in ["t", "u", "w"] {
        let columns = ["a", "b", "c", "d"].map(|name| format!("{name} {}", pick(random, &TYPES)));
        let option = if table == "w" && random.bool() { "WITHOUT ROWID" } else { "" };
        script += &format!(
            "CREATE TABLE {table} ({}, id INTEGER PRIMARY KEY) {option};",
            columns.join(", ")
        );
        let pools = [(); 4].map(|()| VALUE_POOLS[random.usize(..8).min(random.usize(..12))]);
        let row_count = if random.u8(..12) == 0 { 0 } else { random.usize(1..20) };
        for id in 1..=row_count {
            let values = pools.map(|pool| pick(random, pool));
            script += &format!("INSERT INTO {table} VALUES ({}, {id});", values.join(", "));
        }
        if random.bool() {
            let terms = pick(random, &["a", "b DESC", "a, b", "c COLLATE NOCASE"]);
            script += &format!("CREATE INDEX by_{table} ON {table} ({terms});");
        }
    }
    script
        + "CREATE VIEW v AS SELECT a, +b AS b, CAST(c AS TEXT) AS c, d || '' AS d, id FROM t WHERE id > 1;
        CREATE VIEW g (a, b, c, d, id) AS SELECT a, count(*), max(c), total(id), min(id) FROM u GROUP BY a;"
}

pub struct Queries<'a> {
    pub random: &'a mut Rng,
}

impl Queries<'_> {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        pick(self.random, choices)
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn column(&mut self, aliases: &[&str]) -> String {
        format!("{}.{}", self.pick(aliases), self.pick(&COLUMNS))
    }

    fn value(&mut self, aliases: &[&str]) -> String {
        let form = self.pick(&[
            "#",
            "#",
            "#",
            "#",
            "#",
            "#",
            "#",
            "#",
            "#",
            "#",
            "+#",
            "# + 1",
            "# % 2",
            "lower(#)",
            "# || ''",
            "CAST(# AS TEXT)",
            "CAST(# AS INT)",
            "CAST(# AS REAL)",
            "# COLLATE NOCASE",
            "(# > 1)",
            "ifnull(#, :two)",
            "# * 4611686018427387904",
            "json_array(CAST(# AS INT))",
        ]);
        form.replace('#', &self.column(aliases))
    }

    /// Tests a value in a way that shows its affinity and its collation.
    fn test_of(&mut self, value: &str) -> String {
        let test = self.pick(&[
            "= 1",
            "= '1'",
            "< '2'",
            "> 1",
            "= 'A'",
            "= 'a '",
            "IS NULL",
            "IS NOT NULL",
            "<> :two",
            "IN (1, '2', 'B')",
            "NOT BETWEEN 'A' AND 'B'",
            "IN (SELECT b FROM u)",
            "LIKE 'a%'",
            "<> 3",
            "IS NOT 0",
        ]);
        format!("({value}) {test}")
    }

    fn condition(&mut self, aliases: &[&str]) -> String {
        let mut test = || {
            let value = self.value(aliases);
            self.test_of(&value)
        };
        let tests = [test(), test(), test(), test()];
        match self.random.u8(..12) {
            0..3 => format!("({} AND {} OR {} AND {})", tests[0], tests[1], tests[2], tests[3]),
            3 => format!("{} ->> 0 IS NULL", self.column(aliases)),
            _ => tests[0].clone(),
        }
    }

    fn equality(&mut self, own: &str, others: &[&str]) -> String {
        let form = self.pick(&["#", "#", "#", "#", "lower(#)", "substr(#, 1, 3)"]);
        let (column, value) = (form.replace('#', &self.column(&[own])), self.value(others));
        let equality = if self.random.bool() {
            format!("{column} = {value}")
        } else {
            format!("{value} = {column}")
        };
        match self.random.u8(..6) {
            0 => format!("{equality} AND {}", self.equality(own, others)),
            1 => format!("{equality} AND {}", self.condition(&[own])),
            2 if self.one_in(2) => format!("{} AND {equality}", self.condition(&[own])),
            2 => format!("{equality} AND {own}.id < {}.id", others[0]),
            _ => equality,
        }
    }

    fn table(&mut self) -> &'static str {
        self.pick(&[
            "t",
            "t",
            "t",
            "t",
            "u",
            "u",
            "u",
            "u",
            "w",
            "v",
            "g",
            "(SELECT b AS a, a AS b, c, d, id FROM u WHERE id <> 3)",
            "(SELECT * FROM t UNION ALL SELECT * FROM t)",
        ])
    }

    /// Returns `FROM` and `WHERE` clauses, and the aliases of their sources.
    fn rows(&mut self) -> (String, &'static [&'static str]) {
        let aliases = &["x", "y", "z"][..[1, 1, 1, 2, 2, 3][self.random.usize(..6)]];
        let mut sql = format!("FROM {} x", self.table());
        for position in 1..aliases.len() {
            let join = self.pick(&["JOIN", "JOIN", "JOIN", "LEFT JOIN", "CROSS JOIN"]);
            let (table, alias) = (self.table(), aliases[position]);
            sql += &format!(
                " {join} {table} {alias} ON {}",
                self.equality(alias, &aliases[..position])
            );
        }
        if self.one_in(3) {
            sql += &format!(" WHERE {}", self.condition(aliases));
        }
        (sql, aliases)
    }

    fn aggregate(&mut self, aliases: &[&str]) -> String {
        let form = self.pick(&[
            "count(*)",
            "count(#)",
            "count(DISTINCT #)",
            "sum(#)",
            "sum(#)",
            "avg(#)",
            "total(#)",
            "min(#)",
            "max(#)",
        ]);
        let call = form.replace('#', &self.value(aliases));
        if self.one_in(6) {
            format!("{call} FILTER (WHERE {})", self.condition(aliases))
        } else {
            call
        }
    }

    /// Returns a grouped query with the columns `p`, `q` and `r`, and no order.
    fn grouped(&mut self) -> String {
        let (rows, aliases) = self.rows();
        let keys: Vec<String> =
            (0..[0, 1, 1, 1, 2, 2][self.random.usize(..6)]).map(|_| self.value(aliases)).collect();
        let aggregate = self.aggregate(aliases);
        let key = keys.first().cloned().unwrap_or_else(|| self.aggregate(aliases));
        let third = match self.random.u8(..12) {
            0 => self.column(aliases),
            1 | 2 => self.test_of(&key),
            3 => self.test_of(&aggregate),
            4 => format!("rank() OVER (ORDER BY {key} DESC)"),
            5 => format!("sum(count(*)) OVER (PARTITION BY {key})"),
            6 => format!("json_array(nullif({key}, x'61'))"),
            7 => format!("({key}) IN (SELECT c FROM t)"),
            _ => self.aggregate(aliases),
        };
        let distinct = if self.one_in(12) { "DISTINCT" } else { "" };
        let mut sql =
            format!("SELECT {distinct} {key} AS p, {aggregate} AS q, {third} AS r {rows}");
        if !keys.is_empty() {
            let mut terms = keys.clone();
            terms[0] = self.pick(&[&key, "1", "p"]).into();
            sql += &format!(" GROUP BY {}", terms.join(", "));
        }
        if self.one_in(5) {
            let tested = self.pick(&["count(*)", "q", &key]).to_owned();
            sql += &format!(" HAVING {}", self.test_of(&tested));
        }
        sql
    }

    fn correlated(&mut self) -> String {
        let (rows, aliases) = self.rows();
        let inner = format!("FROM {} i WHERE {}", self.table(), self.equality("i", aliases));
        let subquery = match self.random.u8(..5) {
            0 => format!("EXISTS (SELECT 1 {inner})"),
            1 => format!("NOT EXISTS (SELECT 1 {inner})"),
            2 => format!("(SELECT i.a {inner} ORDER BY i.id DESC, quote(i.a))"),
            3 => format!("{} IN (SELECT i.b {inner})", self.column(aliases)),
            _ => format!("(SELECT {} {inner})", self.aggregate(&["i"])),
        };
        format!("SELECT x.id AS p, {} AS q, {subquery} AS r {rows}", self.column(aliases))
    }

    /// Returns a query, and whether its SQL fixes the order of its rows.
    pub fn query(&mut self) -> (String, bool) {
        let sql = match self.random.u8(..16) {
            0..3 => self.correlated(),
            3 => format!(
                "SELECT j.value AS p, y.id AS q, y.a AS r FROM json_each('[1, 2.0, \"a\", \"1\", null, 0.3]') j {} t y ON y.{} = j.value",
                self.pick(&["JOIN", "LEFT JOIN"]),
                self.pick(&COLUMNS)
            ),
            4 => format!(
                "SELECT {} AS p, q, {} AS r FROM ({})",
                self.test_of("p"),
                self.test_of("r"),
                self.grouped()
            ),
            5 => format!(
                "SELECT p, q, u.id AS r FROM ({}) JOIN u ON p = u.{}",
                self.grouped(),
                self.pick(&COLUMNS)
            ),
            6 => format!(
                "WITH k AS ({}) SELECT k.p, k.q, m.r FROM k LEFT JOIN k m ON m.p = k.q",
                self.grouped()
            ),
            7 => format!(
                "SELECT r AS p, count(*) AS q, count(DISTINCT p) AS r FROM ({}) GROUP BY 1",
                self.grouped()
            ),
            8 => format!("{} UNION ALL {}", self.grouped(), self.grouped()),
            _ => self.grouped(),
        };
        match self.random.u8(..6) {
            0 => {
                let page =
                    self.pick(&["LIMIT 3", "LIMIT 3 OFFSET 2", "LIMIT 1, 4", "LIMIT :two, 1"]);
                (
                    format!(
                        "SELECT * FROM ({sql}) ORDER BY p DESC, quote(p), quote(q), quote(r) {page}"
                    ),
                    true,
                )
            }
            1 => (format!("{sql} ORDER BY 2 DESC, p"), false),
            _ => (sql, false),
        }
    }
}
