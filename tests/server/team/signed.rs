//! Callers with a signed token. `tests/interop` tries a real issuer's, with every algorithm.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    time::UNIX_EPOCH,
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use nix::sys::signal::Signal;

use super::service::*;
use crate::support::*;

const ISSUER: &str = "https://id.example.com";
const CALLERS: &str = "oauth = { issuer = 'https://id.example.com', jwks_file = 'jwks.json' }
    [[callers]]\nclaims.realm.roles = 'auditor'\nrole = 'support'\nset.tenant = 1
    [[callers]]\nclaims.groups = 'nested'\nrole = 'support'\nset_from_claims.tenant = 'o.id'
    [[callers]]\nclaims.groups = 'support'\nrole = 'support'\nset_from_claims.tenant = 'org'\n";

struct Signer(Algorithm, EncodingKey);

impl Signer {
    /// Each key is a PKCS #8 header and 32 bytes.
    fn new(algorithm: Algorithm, seed: u8) -> Self {
        let der = |header: &[u8]| [header, &[seed; 32]].concat();
        Self(algorithm, match algorithm {
            Algorithm::EdDSA => EncodingKey::from_ed_der(&der(b"\x30\x2e\x02\x01\0\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20")),
            Algorithm::ES256 => EncodingKey::from_ec_der(&der(
                b"\x30\x41\x02\x01\0\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x04\x27\x30\x25\x02\x01\x01\x04\x20",
            )),
            _ => EncodingKey::from_secret(&der(b"")).unwrap(),
        })
    }

    fn sign(&self, changes: Value) -> String {
        self.sign_as(Some("JWT"), changes)
    }

    /// A claim that is changed to null is left out.
    fn sign_as(&self, header_type: Option<&str>, changes: Value) -> String {
        let claims = json!({ "iss": ISSUER, "aud": ["x", URL], "sub": "u1", "exp": now() + 600, "groups": ["x", "support"], "org": 2 });
        let mut claims = claims.as_object().unwrap().clone();
        claims.extend(changes.as_object().unwrap().clone());
        claims.retain(|_, value| !value.is_null());
        let header = Header { typ: header_type.map(String::from), ..Header::new(self.0) };
        jsonwebtoken::encode(&header, &claims, &self.1).unwrap()
    }
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn key_set(signers: &[&Signer]) -> String {
    let keys = signers
        .iter()
        .map(|Signer(algorithm, key)| Jwk::from_encoding_key(key, *algorithm).unwrap());
    json!({ "keys": keys.collect::<Vec<_>>() }).to_string()
}

fn publish(service: &Service, signers: &[&Signer]) {
    fs::write(service.scratch.root.join("jwks.json"), key_set(signers)).unwrap();
}

fn started_with(signers: &[&Signer]) -> Service {
    let service = Service::prepare(SALES, CALLERS, "");
    publish(&service, signers);
    service.started()
}

#[test]
fn the_claims_choose_the_entry_and_the_tenant_and_any_flaw_is_refused() {
    let [ed, ec, shared] = [Algorithm::EdDSA, Algorithm::ES256, Algorithm::HS256]
        .map(|algorithm| Signer::new(algorithm, 1));
    let service = started_with(&[&shared, &ed, &ec]);
    let (good, other) = (ed.sign(json!({})), ed.sign(json!({ "org": 1 })));
    let spliced =
        format!("{}.{}", other.rsplit_once('.').unwrap().0, good.rsplit_once('.').unwrap().1);
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
    for (token, status, part) in [
        (good, 200, "two"),
        (ec.sign(json!({ "org": ["1"], "groups": "support" })), 200, "one"),
        (ed.sign(json!({ "realm": { "roles": ["auditor"] }, "sub": "u\n2" })), 200, "one"),
        (ed.sign(json!({ "groups": "nested", "o": { "id": 1 } })), 200, "one"),
        (ed.sign(json!({ "groups": ["x"] })), 403, "No caller"),
        (ed.sign(json!({ "org": [1, 2] })), 403, "claim org"),
        (
            ed.sign(json!({ "_claim_names": { "realm": "src1" } })),
            403,
            "left the claim realm.roles out",
        ),
        (ed.sign(json!({ "groups": "nested", "o": { "id": 1 }, "o.id": 2 })), 403, "more than one"),
        (ed.sign(json!({ "org": null })), 403, "claim org"),
        (ed.sign(json!({ "org": "02" })), 403, "claim org"),
        (ed.sign(json!({ "org": 1.5 })), 403, "claim org"),
        (ed.sign(json!({ "exp": now() - 1 })), 401, "expired"),
        (ed.sign(json!({ "exp": null })), 401, "no exp"),
        (ed.sign(json!({ "nbf": now() + 600 })), 401, "not good yet"),
        (ed.sign(json!({ "aud": "https://data.example.com" })), 401, "aud is not"),
        (ed.sign(json!({ "aud": null })), 401, "no aud"),
        (ed.sign(json!({ "iss": "https://id.example.org" })), 401, "iss is not"),
        (ed.sign(json!({ "sub": "" })), 401, "sub"),
        (Signer::new(Algorithm::EdDSA, 2).sign(json!({})), 401, "No key"),
        (shared.sign(json!({})), 401, "No key"),
        (spliced, 401, "No key"),
        (
            unsigned,
            401,
            r#"resource_metadata="https://data.example.com/.well-known/oauth-protected-resource/mcp""#,
        ),
    ] {
        let reply = service.ask(&token, &query(LABELS), &[]);
        assert!(
            reply.status == status && (reply.head.clone() + &reply.body).contains(part),
            "{part}: {reply:?}"
        );
    }
    assert_eq!(
        pluck(&service.records("call").into(), "caller"),
        json!(["oauth:u1", "oauth:u1", "oauth:u\n2", "oauth:u1"])
    );
    let metadata =
        service.ask("", "", &[("POST /", "GET /.well-known/oauth-protected-resource/")]).body;
    assert_has(metadata, &format!(r#""authorization_servers":["{ISSUER}"]"#));
}

#[test]
fn a_token_is_good_until_it_expires_or_its_key_is_withdrawn() {
    let [old, new] = [1, 2].map(|seed| Signer::new(Algorithm::EdDSA, seed));
    let service = started_with(&[&old]);
    let status = |token: &str| service.ask(token, &query(LABELS), &[]).status;
    let (lasting, next) = (old.sign(json!({})), new.sign(json!({})));
    assert_eq!([status(&lasting), status(&next)], [200, 401]);
    let brief = old.sign(json!({ "exp": now() + 4 }));
    assert_eq!((status(&brief), service.children(FRONT).len()), (200, 1));
    eventually("it expires", || status(&brief) == 401);

    service.children(CHECKER).into_iter().for_each(|checker| signal(checker, Signal::SIGKILL));
    eventually("another checker runs", || status(&old.sign(json!({ "sub": "u2" }))) == 200);
    publish(&service, &[&new]);
    service.reload();
    assert_eq!([status(&lasting), status(&next)], [401, 200]);
    publish(&service, &[]);
    assert_has(service.reload(), "it has 0 signing keys");
    assert_ne!(status(&next), 200);
}

fn status_of(service: &Service, token: &str) -> u16 {
    service.ask(token, &query(LABELS), &[]).status
}

#[test]
fn only_an_access_token_is_served() {
    let signer = Signer::new(Algorithm::EdDSA, 1);
    let service = started_with(&[&signer]);
    let logout = json!({ "events": { "http://schemas.openid.net/event/backchannel-logout": {} } });
    for (header_type, claims, status) in [
        (None, json!({ "token_use": "access", "typ": "Bearer" }), 200),
        (Some("application/AT+JWT"), json!({}), 200),
        (Some("logout+jwt"), json!({}), 401),
        (Some("JWT"), json!({ "token_use": "id" }), 401),
        (Some("JWT"), json!({ "typ": "ID" }), 401),
        (Some("JWT"), logout, 401),
    ] {
        let token = signer.sign_as(header_type, claims.clone());
        assert_eq!(status_of(&service, &token), status, "{header_type:?} {claims}");
    }
}

#[test]
fn scopes_are_advertised_and_each_token_has_its_own_claims_logged() {
    let settings = "scopes = ['openid', 'sql:read'], log_claims = ['email', 'o.id'], issuer";
    let service = Service::prepare(SALES, &CALLERS.replace("issuer", settings), "");
    let signer = Signer::new(Algorithm::EdDSA, 1);
    publish(&service, &[&signer]);
    let service = service.started();
    for changes in [&[][..], &[("Authorization", "Other")]] {
        assert_has(service.ask("bad", "", changes).head, r#"scope="openid sql:read""#);
    }
    let metadata =
        service.ask("", "", &[("POST /", "GET /.well-known/oauth-protected-resource/")]).body;
    assert_has(metadata, r#""scopes_supported":["openid","sql:read"]"#);

    // One caller has more different tokens here than they may have fronts.
    let mut expected = Vec::new();
    for number in (0..20).chain([18, 0]) {
        let email = format!("\"{number}\n@example.com");
        let token = signer.sign(json!({ "email": email, "o": { "id": 5, "secret": 6 } }));
        assert_eq!(status_of(&service, &token), 200);
        expected.push(json!({ "email": email, "o.id": 5 }));
    }
    assert_eq!(pluck(&service.records("call").into(), "claims"), json!(expected));

    service.write(&CALLERS.replace("issuer", "scopes = ['a\"b'], issuer"), "");
    let check = run(&mut service.command("check"));
    assert!(check.status != 0 && check.stderr.contains("oauth.scopes"), "{check:?}");
}

#[test]
fn a_padded_key_is_used_and_the_check_names_each_unusable_key() {
    let signer = Signer::new(Algorithm::ES256, 1);
    let mut padded = json!(Jwk::from_encoding_key(&signer.1, signer.0).unwrap());
    let off_curve = json!({ "kty": "EC", "crv": "P-256", "x": padded["x"], "y": "AQAB" });
    padded["x"] = format!("AAAA{}=", padded["x"].as_str().unwrap()).into();
    let keys = json!({ "keys": [
        padded,
        { "kid": "short", "kty": "RSA", "n": "AQAB", "e": "AQAB" },
        { "kid": "secret", "kty": "oct", "k": "AQAB" },
        { "kty": "RSA", "use": "enc" },
        { "kty": "EC", "crv": "P-521" },
        off_curve,
    ] });
    let service = Service::prepare(SALES, CALLERS, "");
    fs::write(service.scratch.root.join("jwks.json"), keys.to_string()).unwrap();
    let check = run(&mut service.command("check"));
    assert_eq!(check.status, 0, "{check:?}");
    for sentence in [
        "Key 2 (short) cannot be used: it has 24 bits",
        "Key 3 (secret) cannot be used: its `kty`",
        "Key 4 cannot be used: its `use`",
        "Key 5 cannot be used: its curve",
        "Key 6 cannot be used: it is not a point",
    ] {
        assert_has(check.stdout.clone(), sentence);
    }
    assert_eq!(status_of(&service.started(), &signer.sign(json!({}))), 200);
}

#[test]
fn new_keys_need_no_reload_and_only_a_removed_key_loses_its_calls() {
    let [old, kept, new] = [1, 2, 3].map(|seed| Signer::new(Algorithm::EdDSA, seed));
    let service = Service::prepare(SALES, CALLERS, "");
    let root = service.scratch.root.clone();
    // Kubernetes writes a secret into a new folder, and renames a link to that folder into place.
    let publish_as_secret = |folder: &str, signers: &[&Signer]| {
        fs::create_dir(root.join(folder)).unwrap();
        fs::write(root.join(folder).join("jwks.json"), key_set(signers)).unwrap();
        symlink(folder, root.join("..next")).unwrap();
        fs::rename(root.join("..next"), root.join("..data")).unwrap();
    };
    publish_as_secret("first", &[&old, &kept]);
    symlink("..data/jwks.json", root.join("jwks.json")).unwrap();
    let service = service.started();
    let tokens = [&old, &kept, &new].map(|signer| signer.sign(json!({})));
    let statuses = || tokens.each_ref().map(|token| status_of(&service, token));

    assert_eq!(status_of(&service, &tokens[1]), 200);
    let kept_front = service.children(FRONT);
    let _open_call = service.send(&tokens[0], &query(ENDLESS), &[]);
    service.await_a_busy_worker();
    publish_as_secret("second", &[&new, &kept]);
    eventually("only the kept key has a front", || service.children(FRONT) == kept_front);
    assert_eq!(pluck(&service.records("call").into(), "outcome"), json!(["ok", "cancelled"]));
    assert_eq!(statuses(), [401, 200, 200]);

    fs::write(root.join("jwks.json"), &key_set(&[&old])[..30]).unwrap();
    eventually("it says so", || service.stderr().contains("the old keys stay in use"));
    assert_eq!(statuses(), [401, 200, 200]);

    fs::write(root.join("next.json"), key_set(&[&old])).unwrap();
    fs::rename(root.join("next.json"), root.join("jwks.json")).unwrap();
    eventually("the renamed file is used", || statuses() == [200, 401, 401]);
}

#[test]
fn keys_that_a_caller_could_have_written_serve_nobody() {
    let [old, new] = [1, 2].map(|seed| Signer::new(Algorithm::EdDSA, seed));
    let on_socket = "[[callers]]\nuser = 'daemon'\nrole = 'support'\nset.tenant = 1\n";
    let service = Service::prepare(SALES, &format!("{CALLERS}{on_socket}"), "");
    publish(&service, &[&old]);
    let service = service.started();
    let statuses = || [&old, &new].map(|signer| status_of(&service, &signer.sign(json!({}))));
    let set_mode = |mode| {
        let path = service.scratch.root.join("jwks.json");
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    };
    assert_eq!(statuses(), [200, 401]);
    set_mode(0o666);
    publish(&service, &[&old, &new]);
    eventually("nobody is served", || statuses() == [503, 503]);
    assert_has(service.stderr(), "daemon could write or replace");
    set_mode(0o644);
    eventually("both keys are used", || statuses() == [200, 200]);
}
