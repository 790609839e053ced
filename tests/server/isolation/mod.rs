//! The keys `tenant`, `referenced_by` and `shared`, and all that keeps tenants apart.

mod construction;
mod findings;
mod init;
mod migrations;
mod property;

use crate::support::*;

/// A help desk of two tenants. Each row's `label` says who may see it, as seen by tenant 1.
const DESK: &str = "PRAGMA foreign_keys = 0;
    CREATE TABLE orgs (id INTEGER PRIMARY KEY, label); INSERT INTO orgs VALUES (1, 'ours'), (2, 'theirs');
    CREATE TABLE users (id INTEGER PRIMARY KEY, label); INSERT INTO users VALUES (1, 'ours'), (2, 'theirs'), (3, 'both'), (4, 'nobody');
    CREATE TABLE memberships (org_id INT NOT NULL REFERENCES orgs, user_id INT NOT NULL REFERENCES users, label);
    INSERT INTO memberships VALUES (1, 1, 'ours'), (2, 2, 'theirs'), (1, 3, 'ours'), (2, 3, 'theirs');
    CREATE TABLE sessions (user_id INT REFERENCES users, label); INSERT INTO sessions VALUES (3, 'theirs');
    CREATE TABLE tickets (id INTEGER PRIMARY KEY, org_id INT NOT NULL REFERENCES orgs, assignee INT REFERENCES users, state TEXT, label);
    CREATE INDEX tickets_by_org ON tickets (org_id);
    INSERT INTO tickets VALUES (1, 2, 2, 'done', 'theirs'), (2, 1, NULL, 'open', 'ours'), (3, 2, 2, 'open', 'theirs');
    CREATE TABLE replies (ticket_id INT NOT NULL REFERENCES tickets, label); INSERT INTO replies VALUES (1, 'theirs'), (2, 'ours');
    CREATE TABLE tags (id INTEGER PRIMARY KEY, org_id INT REFERENCES orgs, author INT REFERENCES users, label);
    INSERT INTO tags VALUES (1, NULL, 4, 'all'), (2, 1, 1, 'ours'), (3, 2, 2, 'theirs');
    CREATE TABLE uses (tag_id INT REFERENCES tags, label); INSERT INTO uses VALUES (1, 'theirs');
    CREATE TABLE notes (notable_type TEXT, notable_id INT, label); INSERT INTO notes VALUES ('Ticket', 2, 'ours'), ('Org', 2, 'theirs');
    CREATE TABLE plans (label); INSERT INTO plans VALUES ('all')";
/// The start of a policy whose tenant is 1, unless `--set` says otherwise.
const TENANT: &str =
    "access.tables = 'listed'\nvariables.tenant = { type = 'integer', default = 1 }\n";

/// The different labels that the agent sees in `table`, sorted and joined by spaces.
fn labels(server: &mut Server, table: &str) -> String {
    let rows = server.rows(&format!("SELECT DISTINCT label FROM {table} ORDER BY 1"));
    let labels: Vec<&str> =
        rows.as_array().unwrap().iter().map(|row| row[0].as_str().unwrap()).collect();
    labels.join(" ")
}

/// The message of each finding of `policy check`, by `id:subject`. `open-to-new` is left out.
fn findings(scratch: &Scratch, policy: &str) -> std::collections::BTreeMap<String, String> {
    let ran = scratch.run(policy, &["policy", "check", "--json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(report["ok"], true, "{policy}: {ran:?}");
    let mut found = std::collections::BTreeMap::new();
    for finding in report["findings"].as_array().unwrap() {
        let text = |key: &str| finding[key].as_str().unwrap().to_owned();
        if text("id") != "open-to-new" {
            found.insert(format!("{}:{}", text("id"), text("subject")), text("message"));
        }
    }
    found
}
