//! The checker: says whether a token was signed by the issuer, for this service, and is in date.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::OwnedFd,
};

use jsonwebtoken::{
    Algorithm, DecodingKey, DecodingKeyKind, Validation, crypto, errors::ErrorKind,
};
use serde_json::Value;
use shop_sql_front::{output::SUCCESS, start};
use shop_sql_ipc::frame;
use shop_sql_monitor::messages::{Checked, Issuer, MAX_MESSAGE_BYTES};
use shop_sql_sandbox::profile::Profile;
use shop_sql_supervisor::StartError;

/// A token that no key has signed is tried against each of them.
const MAX_KEYS: usize = 32;
const MIN_RSA_BYTES: usize = 256;
/// How far the issuer's clock may be ahead. The monitor holds a token to its expiry exactly.
const CLOCK_SKEW_SECONDS: u64 = 30;

/// The key fixes the algorithm, so a token cannot choose one.
struct Key(DecodingKey, Algorithm);

pub fn run(profile: &Profile, issuer: &Issuer, monitor: OwnedFd) -> Result<i32, StartError> {
    start::confine(profile)?;
    let keys = keys_in(&issuer.jwks)
        .map_err(|cause| format!("{}: {cause}", issuer.jwks_file.display()))?;
    let (mut monitor, mut buffer) = (File::from(monitor), vec![0; MAX_MESSAGE_BYTES]);
    while let length @ 1.. = monitor.read(&mut buffer)? {
        let token: String = frame::decode_message(&buffer[..length])?;
        monitor.write_all(&frame::encode(&check(&token, &keys, issuer)))?;
    }
    Ok(SUCCESS)
}

fn keys_in(jwks: &str) -> Result<Vec<Key>, String> {
    let set: Value = serde_json::from_str(jwks.trim_start_matches('\u{feff}'))
        .map_err(|cause| cause.to_string())?;
    let listed = set["keys"]
        .as_array()
        .ok_or("it has no list `keys`. Save what the issuer's jwks_uri gives.")?;
    let keys: Vec<Key> = listed.iter().filter_map(signing_key).collect();
    if !(1..=MAX_KEYS).contains(&keys.len()) {
        return Err(format!(
            "it has {} signing keys for RS256 with at least 2048 bits, ES256 or EdDSA, and must have 1 to {MAX_KEYS}.",
            keys.len()
        ));
    }
    Ok(keys)
}

fn signing_key(jwk: &Value) -> Option<Key> {
    let (algorithm, name) = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
        ("RSA", _) => (Algorithm::RS256, "RS256"),
        ("EC", Some("P-256")) => (Algorithm::ES256, "ES256"),
        ("OKP", Some("Ed25519")) => (Algorithm::EdDSA, "EdDSA"),
        _ => return None,
    };
    let is_for = |key: &str, wanted: &str| jwk[key].as_str().is_none_or(|own| own == wanted);
    let part = |name: &str| jwk[name].as_str();
    let key = match algorithm {
        Algorithm::RS256 => DecodingKey::from_rsa_components(part("n")?, part("e")?),
        Algorithm::ES256 => DecodingKey::from_ec_components(part("x")?, part("y")?),
        _ => DecodingKey::from_ed_components(part("x")?),
    };
    let key = key.ok()?;
    let is_long_enough = match key.kind() {
        DecodingKeyKind::RsaModulusExponent { n, .. } => n.len() >= MIN_RSA_BYTES,
        DecodingKeyKind::SecretOrDer(point) => point.len() >= 32,
    };
    (is_long_enough && is_for("use", "sig") && is_for("alg", name)).then_some(Key(key, algorithm))
}

/// Nothing in a token is parsed until its signature holds, so a stranger's bytes meet only base64 and arithmetic.
fn check(token: &str, keys: &[Key], issuer: &Issuer) -> Checked {
    let (signed, signature) = token.rsplit_once('.').ok_or("The token is not known.")?;
    let has_signed = |Key(key, algorithm): &&Key| {
        crypto::verify(signature, signed.as_bytes(), key, *algorithm).unwrap_or(false)
    };
    let Key(key, algorithm) =
        keys.iter().find(has_signed).ok_or("No key of the issuer has signed the token.")?;
    let mut validation = Validation::new(*algorithm);
    (validation.leeway, validation.validate_nbf) = (CLOCK_SKEW_SECONDS, true);
    validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
    validation.set_issuer(&[&issuer.name]);
    validation.set_audience(&[&issuer.audience]);
    match jsonwebtoken::decode::<Value>(token, key, &validation) {
        Ok(decoded) => Ok(decoded.claims.to_string()),
        Err(error) => Err(match error.kind() {
            ErrorKind::ExpiredSignature => "The token has expired.".into(),
            ErrorKind::ImmatureSignature => "The token is not good yet.".into(),
            ErrorKind::InvalidIssuer => format!("The token's iss is not {}.", issuer.name),
            ErrorKind::InvalidAudience => format!("The token's aud is not {}.", issuer.audience),
            ErrorKind::MissingRequiredClaim(claim) => format!("The token has no {claim}."),
            _ => "The token's header or claims are malformed.".into(),
        }),
    }
}
