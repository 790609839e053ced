//! `policy init --tenant` on a schema in the layout of Django's migrations.

use super::*;

/// Each row's `label` is the name of the tenant that owns it, `all` or `nobody`.
const APP: &str = "PRAGMA foreign_keys = 0;
    CREATE TABLE app_org (id integer NOT NULL PRIMARY KEY, label); INSERT INTO app_org VALUES (1, 'one'), (2, 'two');
    CREATE TABLE auth_user (id integer NOT NULL PRIMARY KEY, label); INSERT INTO auth_user VALUES (1, 'one'), (2, 'two'), (3, 'nobody');
    CREATE TABLE app_profile (user_id integer NOT NULL UNIQUE REFERENCES auth_user, label); INSERT INTO app_profile VALUES (1, 'one');
    CREATE TABLE app_membership (org_id bigint NOT NULL REFERENCES app_org, user_id integer NOT NULL REFERENCES auth_user,
        invited_by_id integer REFERENCES auth_user, label);
    INSERT INTO app_membership VALUES (1, 1, 3, 'one'), (2, 2, 3, 'two');
    CREATE TABLE app_priority (id integer NOT NULL PRIMARY KEY, author_id REFERENCES app_country, label); INSERT INTO app_priority VALUES (1, NULL, 'all');
    CREATE TABLE app_country (id integer NOT NULL PRIMARY KEY, label);
    CREATE TABLE app_project (id integer NOT NULL PRIMARY KEY, orgId bigint NOT NULL REFERENCES app_org, label);
    INSERT INTO app_project VALUES (1, 1, 'one'), (2, 2, 'two');
    CREATE TABLE app_ticket (id integer NOT NULL PRIMARY KEY, project_id bigint NOT NULL REFERENCES app_project,
        assignee_id integer REFERENCES auth_user, priority_id NOT NULL REFERENCES app_priority, last_note_id REFERENCES app_note, label);
    INSERT INTO app_ticket VALUES (1, 1, NULL, 1, NULL, 'one'), (2, 2, 2, 1, NULL, 'two'), (3, 1, 3, 1, NULL, 'one');
    CREATE TABLE app_reply (id integer NOT NULL PRIMARY KEY, ticket_id bigint NOT NULL REFERENCES app_ticket, parent_id REFERENCES app_reply, label);
    INSERT INTO app_reply VALUES (1, 1, NULL, 'one'), (2, 1, 1, 'one'), (3, 2, NULL, 'two');
    CREATE TABLE app_tag (id integer NOT NULL PRIMARY KEY, org_id bigint REFERENCES app_org, label);
    INSERT INTO app_tag VALUES (1, NULL, 'all'), (2, 1, 'one'), (3, 2, 'two');
    CREATE TABLE app_tagalias (tag_id bigint NOT NULL REFERENCES app_tag, label); INSERT INTO app_tagalias VALUES (1, 'all'), (2, 'one'), (3, 'two');
    CREATE TABLE app_ticket_tags (ticket_id bigint NOT NULL REFERENCES app_ticket, tag_id bigint NOT NULL REFERENCES app_tag, label);
    INSERT INTO app_ticket_tags VALUES (1, 1, 'one'), (1, 2, 'one'), (2, 1, 'two');
    CREATE TABLE django_content_type (id integer NOT NULL PRIMARY KEY, model);
    CREATE TABLE app_note (id integer NOT NULL PRIMARY KEY, content_type_id integer NOT NULL REFERENCES django_content_type, object_id,
        author_id NOT NULL REFERENCES auth_user, label);
    CREATE TABLE app_activity (project_id NOT NULL REFERENCES app_project, content_type_id NOT NULL REFERENCES django_content_type, object_id, label);
    INSERT INTO app_activity VALUES (1, 1, 2, 'one'), (2, 1, 1, 'two');
    CREATE TABLE app_share (project_id NOT NULL REFERENCES app_project, partner_org_id, label);
    CREATE TABLE app_file (ticket_id REFERENCES app_ticket, reply_id REFERENCES app_reply, label);
    INSERT INTO app_file VALUES (1, NULL, 'one'), (NULL, 1, 'one'), (NULL, 3, 'two');
    CREATE VIRTUAL TABLE app_search USING fts5(label, content = app_ticket, content_rowid = id); INSERT INTO app_search (app_search) VALUES ('rebuild')";

/// The lines of `policy` from the comments before the section of `table` to the blank line after it.
fn section_of<'a>(policy: &'a str, table: &str) -> &'a str {
    policy.split("\n\n").find(|section| section.contains(&format!("[tables.{table}]"))).unwrap()
}

#[test]
fn each_tenant_sees_all_its_own_rows_and_no_others_and_every_loss_has_a_comment() {
    let scratch = Scratch::with(APP);
    let printed = scratch.run("", &["policy", "init", "--tenant", "org_id"]).stdout;
    let policy = &printed[printed.find("version =").unwrap()..];
    let shown = [
        "app_activity",
        "app_membership",
        "app_org",
        "app_project",
        "app_reply",
        "app_search",
        "app_tag",
        "app_tagalias",
        "app_ticket",
        "app_ticket_tags",
        "auth_user",
    ];
    let database = connect(&scratch.db);
    for (setting, name) in [("tenant=1", "one"), ("tenant=2", "two")] {
        let mut server = Server::start(scratch.command(policy).args(["--set", setting]));
        assert_eq!(server.tables(), json!(shown), "{policy}");
        for table in shown {
            let own_rows =
                direct(&database, &format!("SELECT label FROM {table} WHERE label = '{name}'"));
            assert_eq!(
                server.rows(&format!("SELECT label FROM {table}")),
                own_rows,
                "{table} under {policy}"
            );
        }
        let checked = scratch.run(policy, &["--set", setting, "policy", "check", "--strict"]);
        assert_eq!(checked.status, 0, "{checked:?}");
    }
    for (table, comment) in [
        ("app_tag", "Rows whose org_id is NULL are withheld"),
        ("app_tagalias", "leads to no tenant's row, are withheld"),
        ("auth_user", "Rows that no tenant's row refers to are withheld"),
        ("app_profile", "a user can be in several tenants"),
        ("app_note", "its object_id can refer to a row of any table"),
        ("app_share", "has only partner_org_id"),
        ("app_file", "each of its keys is NULL in some rows"),
        ("app_priority", "referenced_by = \"app_ticket\""),
    ] {
        assert_has(section_of(policy, table), comment);
    }
    assert!(!section_of(policy, "app_ticket").contains('#'), "{policy}");
}

#[test]
fn what_a_comment_offers_works_once_it_is_uncommented() {
    let scratch = Scratch::with(APP);
    let printed = scratch.run("", &["policy", "init", "--tenant", "org_id"]).stdout;
    let mut policy = printed[printed.find("version =").unwrap()..].to_owned();
    for table in ["app_file", "app_priority"] {
        let section = section_of(&policy, table).to_owned();
        let lines: Vec<&str> = section.lines().skip(1).map(|line| &line[2..]).collect();
        policy = policy.replace(&section, &lines.join("\n"));
    }
    let tags = section_of(&policy, "app_tag").to_owned();
    let offered = tags.split_once("write ").unwrap().1.split_once(".\n").unwrap().0;
    let shared_tags = tags.replace("\ntenant = \"org_id\"", &format!("\n{offered}"));
    // The aliases of shared tags would be shared too, so the server insists on a decision.
    policy = policy.replace(&tags, &shared_tags);
    assert_has(
        scratch.run(&policy, &["--set", "tenant=1", "query", "SELECT 1"]).stderr,
        "app_tagalias",
    );
    policy = policy.replace("[tables.app_tagalias]", "[tables.app_tagalias]\nshared = true");

    let mut server = Server::start(scratch.command(&policy).args(["--set", "tenant=1"]));
    assert_eq!(server.rows("SELECT label FROM app_file"), json!([["one"], ["one"]]));
    assert_eq!(labels(&mut server, "app_priority"), "all");
    assert_eq!(labels(&mut server, "app_tag"), "all one");
}

#[test]
fn odd_schemas_lose_nothing_in_silence() {
    let scratch = Scratch::with(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, org_id INT); CREATE TABLE memberships (org_id INT, user_id REFERENCES users);
        CREATE TABLE sessions (user_id NOT NULL REFERENCES users); CREATE TABLE issues (id INTEGER PRIMARY KEY, org_id TEXT);
        CREATE TABLE votes (issue_id REFERENCES issues); CREATE TABLE loose (org_id, label);
        INSERT INTO issues VALUES (1, 1); INSERT INTO loose VALUES (1, 'one'), (x'01', 'nobody')",
    );
    let printed = scratch.run("", &["policy", "init", "--tenant", "org_id"]).stdout;
    let policy = &printed[printed.find("version =").unwrap()..];
    for (table, comment) in [
        ("users", "replace `tenant` with referenced_by = \"memberships\""),
        ("sessions", "Left out: belongs to users"),
        ("votes", "a followed key is NULL is withheld"),
        ("loose", "is no integer, such as a BLOB"),
    ] {
        assert_has(section_of(policy, table), comment);
    }
    let mut server = Server::start(scratch.command(policy).args(["--set", "tenant=1"]));
    assert_eq!(server.rows("SELECT label, id FROM loose, issues"), json!([["one", 1]]));
}
