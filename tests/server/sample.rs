use std::process::Stdio;

use rmcp::{ServiceExt, model::CallToolRequestParams};
use rusqlite::{Connection, OpenFlags};
use tokio::net::unix::pipe;

use crate::support::*;

fn shop() -> Connection {
    Connection::open_with_flags(SHOP, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap()
}

#[test]
fn the_committed_file_is_what_its_script_makes() {
    let made = Connection::open_in_memory().unwrap();
    made.execute_batch(include_str!("../../scripts/shop.sql")).unwrap();
    for source in
        ["customers", "products", "orders", "order_items", "(SELECT name, sql FROM sqlite_schema)"]
    {
        let sql = format!("SELECT * FROM {source} ORDER BY 1");
        assert_eq!(direct(&made, &sql), direct(&shop(), &sql), "{source}");
    }
}

#[test]
fn the_sample_is_consistent() {
    let facts = "SELECT (SELECT count(*) FROM customers), (SELECT count(*) FROM products), count(*),
        (SELECT count(*) FROM order_items), count(DISTINCT status), sum(order_date NOT LIKE '2026-%'),
        sum(order_date < (SELECT created_at FROM customers WHERE id = customer_id)),
        sum(abs(total_amount - (SELECT sum(quantity * unit_price) FROM order_items WHERE order_id = o.id)) > 0.001)
        FROM orders o";
    assert_eq!(direct(&shop(), facts), json!([[150, 50, 750, 1900, 5, 0, 0, 0]]));
}

#[tokio::test]
async fn rmcps_client_gets_the_answers_that_sqlite_gives() {
    let scratch = Scratch::shop();
    // Not tokio's own processes: that feature would reach the tested binary, and give its front more descriptors.
    let mut child =
        scratch.command("").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let replies = pipe::Receiver::from_owned_fd(child.stdout.take().unwrap().into()).unwrap();
    let requests = pipe::Sender::from_owned_fd(child.stdin.take().unwrap().into()).unwrap();
    let client = ().serve((replies, requests)).await.unwrap();
    assert_eq!(client.list_all_tools().await.unwrap().len(), 8);
    for sql in [
        "SELECT category, sum(quantity * unit_price) FROM order_items JOIN products p ON p.id = product_id GROUP BY 1",
        "SELECT first_name, phone, rank() OVER (ORDER BY created_at DESC) FROM customers LIMIT 90",
    ] {
        let arguments = json!({ "sql": sql }).as_object().unwrap().clone();
        let result = client
            .call_tool(CallToolRequestParams::new("query_database").with_arguments(arguments))
            .await
            .unwrap();
        assert_eq!(result.structured_content.unwrap()["rows"], direct(&shop(), sql));
    }
    client.cancel().await.unwrap();
    assert!(child.wait().unwrap().success());
}
