//! Generated shops of any size, kept under `target/` between runs.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use rusqlite::{Connection, types::Value};

pub fn shop(orders: u64) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("shop-{orders}.db"));
    if path.exists() {
        return path;
    }
    let unfinished = path.with_extension("part");
    let _ = fs::remove_file(&unfinished);
    let up_to = |last: u64| {
        format!(
            "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {last})"
        )
    };
    // Two rounds of Park-Miller with a square between them scatter the row numbers.
    let scattered = "((i * 48271 % 2147483647) * (i * 48271 % 2147483647) % 2147483647)";
    let script = format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
        CREATE TABLE products (id INTEGER PRIMARY KEY, category TEXT, price REAL);
        CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INT, order_date TEXT, status TEXT, total_amount REAL);
        CREATE TABLE order_items (id INTEGER PRIMARY KEY, order_id INT, product_id INT, quantity INT, unit_price REAL);
        {products} INSERT INTO products SELECT i, 'Department ' || (i % 10), {scattered} % 30000 / 100.0 FROM n;
        {all_orders} INSERT INTO orders SELECT i, 100000 + {scattered} % {customers},
            datetime('2026-01-01', ({scattered} % 31000000) || ' seconds'), iif(i % 10, 'completed', 'cancelled'),
            {scattered} % 70001 / 100.0 FROM n;
        {items} INSERT INTO order_items SELECT i, (i + 2) / 3, id, 1 + i % 5, price
            FROM n CROSS JOIN products ON id = 1 + {scattered} % 1000;
        CREATE INDEX orders_by_customer ON orders (customer_id);
        CREATE INDEX items_by_order ON order_items (order_id);
        ANALYZE;",
        products = up_to(1000),
        all_orders = up_to(orders),
        items = up_to(3 * orders),
        customers = orders / 20,
    );
    Connection::open(&unfinished)
        .and_then(|db| db.execute_batch(&script))
        .expect("the script runs");
    publish(&unfinished, &path);
    path
}

/// Gives a finished database its name, and waits until the server will take it for unchanging.
pub fn publish(unfinished: &Path, path: &Path) {
    fs::rename(unfinished, path).expect("the folder is writable");
    // The server reuses nothing from a file that changed a moment ago.
    thread::sleep(Duration::from_secs(3));
}

pub fn first_column(db: &Path, sql: &str, rows: usize) -> Vec<String> {
    let db = Connection::open(db).expect("the file opens");
    let mut statement = db.prepare(sql).expect("the query is valid");
    let values = statement.query_map([], |row| row.get(0)).expect("it has no parameters");
    values.take(rows).map(|value| text(&value.expect("it runs"))).collect()
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Integer(integer) => integer.to_string(),
        Value::Real(real) => real.to_string(),
        Value::Text(text) => text.clone(),
        Value::Null | Value::Blob(_) => String::new(),
    }
}
