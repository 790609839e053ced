//! One role that serves a file for each tenant.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};

use super::service::*;
use crate::support::*;

/// A service whose role has this path for its database.
fn prepare(team: &str, path: &str) -> Service {
    let service = Service::prepare(SALES, team, "");
    let role = format!(
        "version = 2\ndatabase.path = '{path}'\nvariables.tenant.type = 'string'\ntables.sales.description = 'd'"
    );
    fs::write(service.scratch.root.join("support.toml"), role).unwrap();
    service
}

fn create(service: &Service, file: &str, script: &str) {
    let path = service.scratch.root.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    connect(&path).execute_batch(script).unwrap();
}

#[test]
fn one_role_serves_500_files_and_a_bad_one_fails_only_its_tenant() {
    let team = "oauth = { issuer = 'https://id.example.com', jwks_file = 'jwks.json' }
        [[callers]]\nclaims.groups = 'support'\nrole = 'support'\nset_from_claims.tenant = 'org'";
    let service = prepare(team, "data/{tenant}/app.db");
    let root = service.scratch.root.clone();
    let header = b"\x30\x2e\x02\x01\0\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    let key = EncodingKey::from_ed_der(&[&header[..], &[1; 32]].concat());
    let keys = json!({ "keys": [Jwk::from_encoding_key(&key, Algorithm::EdDSA).unwrap()] });
    fs::write(root.join("jwks.json"), keys.to_string()).unwrap();
    let add_tenant = |service: &Service, name: &str| {
        let script = format!("CREATE TABLE sales AS SELECT '{name}' AS label");
        create(service, &format!("data/{name}/app.db"), &script);
    };
    for number in 0..500 {
        add_tenant(&service, &format!("t{number}"));
    }
    create(&service, "data/misfit/app.db", "CREATE TABLE other (x)");
    symlink("t1", root.join("data/link")).unwrap();
    let service = service.started();
    assert!(!service.stderr().contains("will fail"), "{}", service.stderr());
    let ask = |org: &str| {
        let claims = json!({ "iss": "https://id.example.com", "aud": URL, "sub": "u", "exp": 1u64 << 40, "groups": "support", "org": org });
        let token = jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &key).unwrap();
        Reply::read(service.send(&token, &query(LABELS), &[]))
    };
    let outcome = |org: &str| ask(org).map_or(Value::Null, |reply| reply.outcome());

    for (org, cause) in [("", "is empty"), ("../data/t1", "small ASCII"), ("T1", "small ASCII")] {
        let reply = ask(org).unwrap();
        assert!(reply.status == 403 && reply.body.contains(cause), "{org}: {reply:?}");
    }
    assert_eq!(outcome("late"), "DATABASE_UNAVAILABLE");
    assert_eq!(outcome("misfit"), "POLICY_DENIED");
    assert_eq!(ask("link").unwrap().status, 503);
    for org in ["t0", "t1", "t250", "t499"] {
        assert_eq!(outcome(org), json!([[org]]));
    }
    add_tenant(&service, "late");
    eventually("the new tenant is served", || {
        let_files_settle();
        outcome("late") == json!([["late"]])
    });
}

#[test]
fn the_check_covers_the_tenants_folder() {
    let team = "[[callers]]\nuser = 'nobody'\nrole = 'support'\nset.tenant = 'a'";
    let service = prepare(team, "files/{tenant}.db");
    let root = &service.scratch.root;
    let check = |status, part: &str| {
        let ran = run(&mut service.command("check"));
        assert!(ran.status == status && format!("{ran:?}").contains(part), "{part}: {ran:?}");
    };
    let set_mode = |name, mode| {
        fs::set_permissions(root.join(name), fs::Permissions::from_mode(mode)).unwrap()
    };
    check(1, "a folder that is missing");
    create(&service, "files/b.db", SALES);
    set_mode("files/b.db", 0o644);
    for (mode, status, part) in
        [(0o711, 1, "could read"), (0o777, 1, "could write or replace"), (0o700, 0, "{tenant}.db")]
    {
        set_mode("files", mode);
        check(status, part);
    }
    fs::hard_link(root.join("files/b.db"), root.join("backup")).unwrap();
    check(1, "files/b.db");
}

#[test]
fn the_team_file_cannot_give_a_bad_value_or_put_its_log_among_the_tenants() {
    for (value, path, cause) in [
        ("", "data/test.db", "set.tenant is empty"),
        ("A", "data/{tenant}.db", "set.tenant goes into a database's path"),
        ("a", "data/{tenant}", "could be a tenant's database"),
    ] {
        let team =
            format!("[[callers]]\nuser = 'nobody'\nrole = 'support'\nset.tenant = '{value}'");
        let ran = run(&mut prepare(&team, path).command("check"));
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{value}: {ran:?}");
    }
}
