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

/// Returns whether plans keep the order in which SQLite reads these rows, though SQL leaves it open.
/// SQLite may join the groups of the view `g` in another order once they are a table.
fn keeps_order(rows_sql: &str) -> bool {
    !rows_sql.contains(" g ") && !has_right_join(rows_sql)
}

/// Returns whether rows come from a `RIGHT` or `FULL` join. Beside a private index, SQLite reads the
/// other tables of such a join in another order now and then.
fn has_right_join(rows_sql: &str) -> bool {
    rows_sql.contains("RIGHT") || rows_sql.contains("FULL")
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

    /// Returns conditions that put a value of the source `own` between outer values, or the reverse.
    fn range(&mut self, own: &str, others: &[&str]) -> String {
        let form = self.pick(&[
            "{own} BETWEEN {outer} AND {outer2}",
            "{outer} BETWEEN {own} AND {own2}",
            "{own} > {outer} AND {own} <= {outer2}",
            "{outer} >= {own} AND {outer2} < {own2}",
            "{own} <= {outer} AND ({own2} IS NULL OR {own2} >= {outer})",
            "({outer} > {own} OR {own} ISNULL) AND ({own} IS NULL OR {own} >= {outer2})",
            "{own} <= {outer} AND ({own} IS NULL OR {own2} >= {outer})",
            "{own} >= {outer} AND {own} <= {outer}",
        ]);
        let mut sql = form.to_owned();
        for (name, aliases) in
            [("{own}", &[own][..]), ("{own2}", &[own]), ("{outer}", others), ("{outer2}", others)]
        {
            sql = sql.replace(name, &format!("({})", self.value(aliases)));
        }
        match self.random.u8(..6) {
            0 | 1 => format!("{} AND {sql}", self.join_condition(own, others)),
            2 => format!("{sql} AND {}", self.condition(&[own])),
            _ => sql,
        }
    }

    /// Returns conditions that join the source `own` to outer rows. Most are equalities.
    fn join_condition(&mut self, own: &str, others: &[&str]) -> String {
        if self.one_in(4) {
            return self.range(own, others);
        }
        let form = self.pick(&[
            "#",
            "#",
            "#",
            "#",
            "#",
            "#",
            "lower(#)",
            "substr(#, 1, 3)",
            "# + 0",
            "CAST(# AS TEXT)",
            "CAST(# AS NUMERIC)",
            "# COLLATE RTRIM",
            "ifnull(#, 1)",
        ]);
        let (column, value) = (form.replace('#', &self.column(&[own])), self.value(others));
        let operator = self.pick(&["=", "=", "=", "=", "IS"]);
        let equality = if self.random.bool() {
            format!("{column} {operator} {value}")
        } else {
            format!("{value} {operator} {column}")
        };
        match self.random.u8(..7) {
            0 => format!("{equality} AND {}", self.join_condition(own, others)),
            3 if self.one_in(2) => format!("({equality} OR {})", self.join_condition(own, others)),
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
            "(SELECT a, 1 AS b, json_array(id) AS c, ifnull(d, 2) AS d, id FROM u)",
        ])
    }

    /// Returns a `FROM` clause, maybe with a `WHERE` clause, and the aliases of its sources.
    fn rows(&mut self, has_filter: bool) -> (String, &'static [&'static str]) {
        let aliases = &["x", "y", "z"][..[1, 1, 1, 2, 2, 3][self.random.usize(..6)]];
        let mut sql = format!("FROM {} x", self.table());
        for position in 1..aliases.len() {
            let join = self.pick(&[
                "JOIN",
                "JOIN",
                "JOIN",
                "LEFT JOIN",
                "LEFT JOIN",
                "CROSS JOIN",
                "RIGHT JOIN",
                "FULL JOIN",
            ]);
            let (table, alias) = (self.table(), aliases[position]);
            sql += &format!(
                " {join} {table} {alias} ON {}",
                self.join_condition(alias, &aliases[..position])
            );
        }
        if has_filter {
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
        let has_filter = self.one_in(3);
        let (rows, aliases) = self.rows(has_filter);
        let keys: Vec<String> =
            (0..[0, 1, 1, 1, 2, 2][self.random.usize(..6)]).map(|_| self.value(aliases)).collect();
        let aggregate = self.aggregate(aliases);
        let key = keys.first().cloned().unwrap_or_else(|| self.aggregate(aliases));
        // SQLite may take a bare column from any row.
        let third = match self.random.u8(..12) {
            0 if !has_right_join(&rows) => self.column(aliases),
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

    /// Returns a query with the columns `p`, `q` and `r`. `keyword` is `DISTINCT` or nothing.
    fn ungrouped(&mut self, keyword: &str) -> String {
        let has_filter = self.one_in(3);
        let (rows, aliases) = self.rows(has_filter);
        let [p, q] = [self.value(aliases), self.value(aliases)];
        let r = if self.random.bool() { self.column(aliases) } else { "1".into() };
        format!("SELECT {keyword} {p} AS p, {q} AS q, {r} AS r {rows}")
    }

    /// Returns a subquery for one value, which reads the outer sources `aliases`.
    fn correlated_subquery(&mut self, aliases: &[&str]) -> String {
        let mut inner = format!("FROM {} i", self.table());
        let mut own: &[&str] = &["i"];
        if self.one_in(4) {
            let join = self.pick(&["JOIN", "JOIN", "JOIN", "LEFT JOIN"]);
            inner += &format!(" {join} {} j ON {}", self.table(), self.join_condition("j", own));
            own = &["i", "j"];
        }
        let keeps_order = keeps_order(&inner);
        let keyed = self.pick(own);
        inner += &format!(" WHERE {}", self.join_condition(keyed, aliases));
        match self.random.u8(..10) {
            0 => format!("EXISTS (SELECT {} {inner})", self.pick(&["1", "*"])),
            1 => format!("NOT EXISTS (SELECT 1 {inner})"),
            2 => format!("(SELECT i.a {inner} ORDER BY i.id DESC, quote(i.a))"),
            3 | 7 => {
                let limit = if keeps_order {
                    self.pick(&["", "", "ORDER BY i.id DESC LIMIT 2", "LIMIT 1"])
                } else {
                    ""
                };
                format!("{} IN (SELECT {} {inner} {limit})", self.value(aliases), self.value(own))
            }
            4 if keeps_order => format!("(SELECT {} {inner})", self.value(own)),
            5 if keeps_order => format!("(SELECT group_concat(i.id) {inner})"),
            6 if self.one_in(2) => {
                let nested = format!(
                    "FROM {} n WHERE {}",
                    self.table(),
                    self.join_condition("n", &["i", "x"])
                );
                format!("(SELECT count(*) {inner} AND EXISTS (SELECT 1 {nested}))")
            }
            _ => format!("(SELECT {} {inner})", self.aggregate(own)),
        }
    }

    fn correlated(&mut self) -> String {
        let has_filter = self.one_in(3);
        let (rows, aliases) = self.rows(has_filter);
        let (column, subquery) = (self.column(aliases), self.correlated_subquery(aliases));
        match self.random.u8(..8) {
            0 => {
                format!("SELECT x.id AS p, {column} AS q, {} AS r {rows}", self.test_of(&subquery))
            }
            1 => format!(
                "SELECT x.id AS p, {column} = ({subquery}) AS q, ({subquery}) < {column} AS r {rows}"
            ),
            2 => {
                let keyword = if has_filter { "AND" } else { "WHERE" };
                format!("SELECT x.id AS p, {column} AS q, 0 AS r {rows} {keyword} {subquery}")
            }
            3 => format!(
                "SELECT {column} AS p, count(*) AS q, max({subquery}) AS r {rows} GROUP BY 1"
            ),
            4 => format!("SELECT x.id AS p, {column} AS q, json_array({subquery}) AS r {rows}"),
            _ => format!("SELECT x.id AS p, {column} AS q, {subquery} AS r {rows}"),
        }
    }

    /// Returns a query, and whether its SQL fixes the order of its rows.
    pub fn query(&mut self) -> (String, bool) {
        let sql = match self.random.u8(..31) {
            0..3 | 9..14 => self.correlated(),
            14 | 15 => self.ungrouped(""),
            18 => self.ungrouped("DISTINCT"),
            19 => {
                let rows = self.ungrouped("DISTINCT");
                let order = if keeps_order(&rows) { "" } else { "ORDER BY quote(p)" };
                format!(
                    "SELECT group_concat(quote(p) {order}) AS p, count(q) AS q, sum({}) AS r FROM ({rows})",
                    self.test_of("r")
                )
            }
            20 => format!(
                "{} {} {}",
                self.ungrouped(""),
                self.pick(&["UNION", "EXCEPT", "INTERSECT"]),
                self.ungrouped("")
            ),
            21 => {
                let (rows, aliases) = self.rows(false);
                let (tested, listed) = (self.value(&["o"]), self.value(aliases));
                format!(
                    "SELECT o.id AS p, {tested} IN (SELECT {listed} {rows}) AS q, 0 AS r FROM u o"
                )
            }
            22 => format!(
                "SELECT x.a AS p, count(*) AS q, {} AS r FROM t x GROUP BY 1 HAVING {}",
                self.aggregate(&["x"]),
                self.pick(&[
                    "EXISTS (SELECT 1 FROM u i WHERE i.b = p)",
                    "(SELECT count(*) FROM u i WHERE i.a = x.a) < q",
                    "(SELECT max(i.id) FROM u i WHERE i.b = x.b) > 3",
                ])
            ),
            16 => format!(
                "WITH RECURSIVE k(a, b, c, d, id) AS (SELECT a, b, c, d, 1 FROM t UNION ALL
                SELECT i.a, i.b, x.c, i.id, x.id + 1 FROM k x JOIN {} i ON {} WHERE x.id < 3)
                SELECT d AS p, count(*) AS q, max(id) AS r FROM k GROUP BY 1",
                self.pick(&["t", "u", "w", "v"]),
                self.join_condition("i", &["x"])
            ),
            17 => format!(
                "WITH k(a, b, c, d, id) AS {} (SELECT p, q, r, 1, q FROM ({}))
                SELECT x.a AS p, x.b AS q, (SELECT count(*) FROM k i WHERE {}) AS r FROM k x",
                self.pick(&["", "MATERIALIZED", "NOT MATERIALIZED"]),
                self.grouped(),
                self.join_condition("i", &["x"])
            ),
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
                        "SELECT * FROM ({sql}) ORDER BY p DESC, quote(p), quote(q), quote(r), hex(p), hex(q), hex(r) {page}"
                    ),
                    true,
                )
            }
            1 => (format!("{sql} ORDER BY 2 DESC, p"), false),
            _ => (sql, false),
        }
    }
}
