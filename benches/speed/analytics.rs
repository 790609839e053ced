//! Times analytic queries beside DuckDB, which reads the same SQLite file: five on the shop, and
//! the 22 of TPC-H.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use rusqlite::Connection;
use serde_json::Value;

use crate::{
    JOIN, TOTALS,
    contender::{Contender, Kind},
    data, milliseconds,
};

const RUNS: usize = 3;
const BY_MONTH: &str =
    "SELECT round(sum(total_amount)), substr(order_date, 1, 7) AS month, count(*)
    FROM orders GROUP BY month ORDER BY month";
const CORRELATED: &str = "SELECT sum((SELECT sum(quantity) FROM order_items
    WHERE product_id = products.id)) FROM products WHERE id <= 100";
const RANGE_JOIN: &str = "SELECT count(*), category FROM products JOIN orders
    ON total_amount BETWEEN price - 0.055 AND price + 0.055 GROUP BY category ORDER BY category";

/// Each TPC-H table, its primary key, and the foreign keys that get an index.
const TPCH_TABLES: [(&str, &str, &[&str]); 8] = [
    ("region", "r_regionkey", &[]),
    ("nation", "n_nationkey", &[]),
    ("part", "p_partkey", &[]),
    ("supplier", "s_suppkey", &["s_nationkey"]),
    ("customer", "c_custkey", &["c_nationkey"]),
    ("orders", "o_orderkey", &["o_custkey"]),
    ("partsupp", "ps_partkey, ps_suppkey", &["ps_suppkey"]),
    ("lineitem", "l_orderkey, l_linenumber", &["l_partkey, l_suppkey", "l_suppkey"]),
];
/// Patterns and their replacements, which put DuckDB's TPC-H queries into SQL that both engines
/// read. Dates become text, and query 13 names its column where that is computed.
const TPCH_REWRITES: [(&str, &str); 6] = [
    (r"CAST\(('[^']*') AS date\)", r"\1"),
    (r"\bdate ('[^']*')", r"\1"),
    (r"extract\(year FROM (\w+)\)", r"substr(\1, 1, 4)"),
    (r"substring\((\w+) FROM (\d+) FOR (\d+)\)", r"substr(\1, \2, \3)"),
    (r"count\(o_orderkey\)", r"\0 AS c_count"),
    (r"c_orders \([^)]*\)", "c_orders"),
];

/// The median times of one query, in milliseconds.
#[derive(Clone, Copy)]
struct Times {
    ours: f64,
    duckdb: f64,
}

impl Times {
    fn ratio(self) -> f64 {
        self.ours / self.duckdb
    }

    fn print(self, row: &str) {
        println!("| {row} | {:.0} | {:.0} | {:.2} |", self.ours, self.duckdb, self.ratio());
    }
}

pub fn report(orders: u64) {
    assert!(Kind::installed().contains(&Kind::DuckDb), "duckdb is not on the PATH");
    let (shop, tpch) = (data::shop(orders), tpch_database(orders));
    println!("| Median, {orders} orders | shop-sql-mcp, ms | duckdb, ms | ÷ duckdb |");
    println!("|---|--:|--:|--:|");
    for (row, sql) in [
        ("Totals for each customer", TOTALS),
        ("Sales by month", BY_MONTH),
        ("Join and GROUP BY", JOIN),
        ("Correlated subqueries", CORRELATED),
        ("Join by a range", RANGE_JOIN),
    ] {
        time_both(&shop, sql).print(row);
    }

    let times: Vec<Times> = tpch_queries().iter().map(|sql| time_both(&tpch, sql)).collect();
    let ours = times.iter().map(|time| time.ours).sum();
    let duckdb = times.iter().map(|time| time.duckdb).sum();
    Times { ours, duckdb }.print(&format!("TPC-H, all {} queries", times.len()));
    let (number, worst) = (1..)
        .zip(times)
        .max_by(|(_, one), (_, other)| one.ratio().total_cmp(&other.ratio()))
        .expect("there are queries");
    worst.print(&format!("TPC-H, the worst ratio (query {number})"));
}

/// Times a query in both programs by turns. Each run has a new process, so no result is reused.
fn time_both(db: &Path, sql: &str) -> Times {
    let expected = start_of_first_value(db, sql);
    let (mut ours, mut duckdb) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        for (kind, times) in [(Kind::Ours, &mut ours), (Kind::DuckDb, &mut duckdb)] {
            let mut contender = Contender::start(kind, db);
            contender.query("SELECT 4200 + 42", None, "4242");
            // DuckDB's answer is the standard, so only the server's is checked.
            let expected = if kind == Kind::Ours { expected.as_str() } else { "" };
            times.push(milliseconds(contender.query(sql, None, expected)));
        }
    }
    ours.sort_by(f64::total_cmp);
    duckdb.sort_by(f64::total_cmp);
    Times { ours: ours[RUNS / 2], duckdb: duckdb[RUNS / 2] }
}

/// The text with which the server's rows must start: DuckDB's first value, up to any decimal point.
fn start_of_first_value(db: &Path, sql: &str) -> String {
    let sql = sql.trim_end().trim_end_matches(';');
    let rows = duckdb_rows(&format!(
        "{}; USE file; SELECT #1::VARCHAR AS value, typeof(#1) = 'VARCHAR' AS is_text FROM ({sql})",
        attach(db, ", READ_ONLY")
    ));
    let Some(first) = rows.first() else { return r#""rows":[]"#.into() };
    let value = first["value"].as_str().unwrap_or("null");
    let before_point = value.split('.').next().unwrap_or(value);
    let is_text = first["is_text"] == true || first["is_text"] == "true";
    let quote = if is_text { "\"" } else { "" };
    format!(r#""rows":[[{quote}{before_point}"#)
}

/// A SQLite file of TPC-H data from DuckDB's generator, at scale 0.5 for a million shop orders.
fn tpch_database(orders: u64) -> PathBuf {
    let scale = orders as f64 / 2e6;
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("tpch-{scale}.db"));
    if path.exists() {
        return path;
    }
    let unfinished = path.with_extension("part");
    let _ = fs::remove_file(&unfinished);
    let columns = duckdb_rows(
        "CALL dbgen(sf = 0); SELECT table_name, string_agg(column_name || CASE
            WHEN data_type LIKE '%INT%' THEN ' INTEGER' WHEN data_type LIKE 'DECIMAL%' THEN ' REAL'
            ELSE ' TEXT' END || ' NOT NULL', ', ' ORDER BY ordinal_position) AS list
        FROM information_schema.columns GROUP BY 1",
    );
    let (mut create, mut fill, mut index) = (String::new(), String::new(), String::new());
    for (table, primary_key, foreign_keys) in TPCH_TABLES {
        let row = columns.iter().find(|row| row["table_name"] == table).expect("it is generated");
        let list = row["list"].as_str().expect("it is text");
        create += &format!("CREATE TABLE {table} ({list}, PRIMARY KEY ({primary_key}));");
        fill += &format!("INSERT INTO file.{table} FROM memory.{table} ORDER BY {primary_key};");
        for (number, key) in foreign_keys.iter().enumerate() {
            index += &format!("CREATE INDEX {table}_{number} ON {table} ({key});");
        }
    }
    let run_in_sqlite = |script: &str| {
        let db = Connection::open(&unfinished).expect("the folder is writable");
        db.execute_batch(script).expect("the script runs");
    };
    run_in_sqlite(&create);
    duckdb_rows(&format!("CALL dbgen(sf = {scale}); {}; {fill} SELECT 1", attach(&unfinished, "")));
    run_in_sqlite(&format!("{index} ANALYZE"));
    data::publish(&unfinished, &path);
    path
}

fn tpch_queries() -> Vec<String> {
    let mut text = String::from("rtrim(query, '; ' || chr(10))");
    for (pattern, replacement) in TPCH_REWRITES {
        text = format!("regexp_replace({text}, $${pattern}$$, $${replacement}$$, 'g')");
    }
    let rows = duckdb_rows(&format!("SELECT {text} AS text FROM tpch_queries() ORDER BY query_nr"));
    rows.iter().map(|row| row["text"].as_str().expect("it is text").to_owned()).collect()
}

/// The statement by which DuckDB attaches a SQLite file under the name `file`.
fn attach(db: &Path, further_options: &str) -> String {
    let path = db.display().to_string().replace('\'', "''");
    format!("ATTACH '{path}' AS file (TYPE sqlite{further_options})")
}

/// Runs a script in a new DuckDB shell, and returns the rows of its last query as JSON objects.
fn duckdb_rows(script: &str) -> Vec<Value> {
    let mut shell = Command::new(Kind::DuckDb.name());
    let ran = shell.args(["-json", "-bail", "-c", script]).output().expect("the shell starts");
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let results = serde_json::Deserializer::from_slice(&ran.stdout).into_iter();
    results.last().map_or(Vec::new(), |rows| rows.expect("the shell prints JSON"))
}
