//! Callers with a signed token. `tests/interop` tries a real issuer's, with RS256 too.

use std::{fs, time::UNIX_EPOCH};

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

    /// A claim that is changed to null is left out.
    fn sign(&self, changes: Value) -> String {
        let claims = json!({ "iss": ISSUER, "aud": ["x", URL], "sub": "u1", "exp": now() + 600, "groups": ["x", "support"], "org": 2 });
        let mut claims = claims.as_object().unwrap().clone();
        claims.extend(changes.as_object().unwrap().clone());
        claims.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&Header::new(self.0), &claims, &self.1).unwrap()
    }
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn publish(service: &Service, signers: &[&Signer]) {
    let keys = signers
        .iter()
        .map(|Signer(algorithm, key)| Jwk::from_encoding_key(key, *algorithm).unwrap());
    fs::write(
        service.scratch.root.join("jwks.json"),
        json!({ "keys": keys.collect::<Vec<_>>() }).to_string(),
    )
    .unwrap();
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
        (ec.sign(json!({ "org": 1, "groups": "support" })), 200, "one"),
        (ed.sign(json!({ "realm": { "roles": ["auditor"] }, "sub": "u\n2" })), 200, "one"),
        (ed.sign(json!({ "groups": "nested", "o": { "id": 1 } })), 200, "one"),
        (ed.sign(json!({ "groups": ["x"] })), 403, "No caller"),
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
    assert_eq!(status(&next), 200);
}
