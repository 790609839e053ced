//! The secrets that `policy init` leaves out although no word such as `password` gives them away.

use crate::support::*;

/// The columns that the draft for this schema shows, by table. The draft must pass the strict check.
fn shown_by_init(schema: &str, tables: &[&str]) -> Vec<String> {
    let scratch = Scratch::with(schema);
    let draft = scratch.run("", &["policy", "init"]);
    assert_eq!(draft.status, 0, "{draft:?}");
    let policy = &draft.stdout[draft.stdout.find("\nversion").map_or(0, |at| at + 1)..];
    let check = scratch.run(policy, &["policy", "check", "--strict"]);
    assert_eq!(check.status, 0, "{check:?}");
    let mut server = scratch.serve(policy);
    let mut shown = Vec::new();
    for table in tables {
        let reply = server.query(&format!("SELECT * FROM {table}"));
        let names = reply["columns"].as_array().unwrap().iter().flat_map(Value::as_str);
        shown.push(names.collect::<Vec<_>>().join(" "));
    }
    shown
}

#[test]
fn keys_and_salts_are_left_out_by_name_and_harmless_keys_stay() {
    let schema = "CREATE TABLE snapshots (id INTEGER PRIMARY KEY, key TEXT, deleteKey, rands, room_key TEXT, brands, sort_key, foreign_key, key_id);
        CREATE TABLE things (key TEXT PRIMARY KEY, value TEXT);
        CREATE TABLE sales (shelf_key INTEGER, customer_key, batch_key); INSERT INTO sales VALUES (1, 2, 3);
        CREATE TABLE boards (id, key TEXT, edit_key); INSERT INTO boards VALUES (1, 'OPS', 'plum');
        CREATE TABLE links (id, key TEXT); INSERT INTO links VALUES (1, 'x7Kp2mQ9')";
    assert_eq!(
        shown_by_init(schema, &["snapshots", "things", "sales", "boards", "links"]),
        [
            "id brands sort_key foreign_key key_id",
            "key value",
            "shelf_key customer_key batch_key",
            "id key",
            "id"
        ]
    );
}

#[test]
fn short_random_strings_are_left_out_only_in_a_table_of_users() {
    let schema = "CREATE TABLE users (id, x, y, team, badge, public_id);
        INSERT INTO users VALUES (1, 'q8Zr4VnX0a', 'xkqzvtbmwa', 'Engineering', 'EMP00017', 'a1b2c3d4'), (2, 'Lk3PwTy7Hc', 'pwoqkzjdhs', 'McDonald2', 'EMP00018', 'e5f6a7b8');
        CREATE TABLE parts (id, x); INSERT INTO parts VALUES (1, 'B07X6C9RMF'), (2, 'B08N5W4RWN')";
    assert_eq!(shown_by_init(schema, &["users", "parts"]), ["id team badge public_id", "id x"]);
}

#[test]
fn a_url_is_left_out_only_if_it_carries_a_token() {
    let cases = [
        ("https://example.com/services/T024/B01A/q8Zr4VnX0aLk3PwTy7HcM1sB", false),
        ("https://example.com/bot1234:AAHq8Zr4VnX0aLk3PwTy7HcM1sB/send", false),
        ("https://example.com/reset/550e8400-e29b-41d4-a716-4466554a0b0c", false),
        ("https://example.com/a.pdf?v=2&sig=9f3a7c1e5b", false),
        ("https://9f3a7c1e5b2d@localhost/4", false),
        ("https://example.com/team/repo/commit/7c1e9a40b3d57c1e9a40b3d57c1e9a40b3d57c1e", true),
        ("https://example.com/orders/550e8400-e29b-41d4-a716-4466554a0b0c", true),
        ("https://example.com/watch?v=dQw4w9WgXcQ&key=price", true),
        ("https://example.com/galaxy-s24-5g-256gb-sm-s921b?gclid=q8Zr4VnX0aLk3PwTy7HcM1sC", true),
        ("https://example.com/covers/q8Zr4VnX0aLk3PwTy7HcM1sD.jpg", true),
    ];
    let mut columns = Vec::new();
    let mut expected = Vec::new();
    for (index, (url, is_shown)) in cases.into_iter().enumerate() {
        columns.push(format!("'{url}' AS c{index}"));
        if is_shown {
            expected.push(format!("c{index}"));
        }
    }
    let schema = format!("CREATE TABLE t AS SELECT {}", columns.join(", "));
    assert_eq!(shown_by_init(&schema, &["t"]), [expected.join(" ")]);
}

#[test]
fn copies_are_left_out_and_shared_categories_and_small_numbers_stay() {
    let schema = format!(
        "CREATE TABLE staff AS {} SELECT i AS id, 'plum' || i AS password, 'plum' || i AS memo, 50000 + 7 * i AS salary,
            i AS pin, iif(i % 2, 'unstated', 'declined') AS religion FROM n;
        CREATE TABLE archive AS SELECT id, password AS a, CAST(salary AS TEXT) AS b, religion AS answer FROM staff WHERE id % 9 = 0 ORDER BY id DESC",
        numbers(300)
    );
    assert_eq!(shown_by_init(&schema, &["staff", "archive"]), ["id", "id answer"]);

    let check =
        Scratch::with(&schema).run("tables.staff.hide = ['password']", &["policy", "check"]);
    assert_has(&check.stdout, "it holds the values of staff.password");
    assert!(!check.stdout.contains("plum"), "{check:?}");
}
