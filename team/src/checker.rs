//! The token checker: a process that tells the monitor whether an OAuth token (a JWT) was signed by
//! the configured issuer, is meant for this service, and is in date.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::OwnedFd,
};

use jsonwebtoken::{
    Algorithm, DecodingKey, DecodingKeyKind, Validation, crypto, errors::ErrorKind,
};
use serde_json::Value;
use shop_sql_console::printing::{EXIT_SUCCESS, report_cannot_start};
use shop_sql_ipc::{
    frame,
    team::{MAX_MONITOR_MESSAGE_BYTES, OAuthIssuer, TokenCheckResult},
};
use shop_sql_sandbox::profile::Confined;

/// The most signing keys that an issuer may have. The limit bounds the work for a forged token,
/// which is tried against every key.
const MAX_SIGNING_KEYS: usize = 32;
/// The length of the shortest RSA modulus that is accepted: 2048 bits.
const MIN_RSA_MODULUS_BYTES: usize = 256;
/// The length of the shortest elliptic-curve public key that is accepted.
const MIN_CURVE_POINT_BYTES: usize = 32;
/// How many seconds the issuer's clock may be ahead of this machine's. The allowance does not
/// prolong a token, since the monitor holds each token to its expiry exactly.
const CLOCK_SKEW_SECONDS: u64 = 30;
/// The character with which some editors start a UTF-8 file, and which JSON does not allow.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// One of the issuer's public keys, with the only signature algorithm that is accepted for it. The
/// key fixes the algorithm, so that a token cannot choose a weaker one.
struct IssuerKey {
    public_key: DecodingKey,
    algorithm: Algorithm,
}

/// Runs the confined token checker: answers each token from the monitor, until the monitor closes
/// the channel. Returns the exit status, which is not 0 if the issuer's keys cannot be used.
pub fn run_token_checker(_: Confined, issuer: &OAuthIssuer, monitor_channel: OwnedFd) -> i32 {
    let keys = match parse_key_set(&issuer.jwks_text) {
        Ok(keys) => keys,
        Err(cause) => {
            return report_cannot_start(&format!("{}: {cause}", issuer.jwks_file.display()));
        }
    };
    match answer_tokens(File::from(monitor_channel), &keys, issuer) {
        Ok(()) => EXIT_SUCCESS,
        Err(error) => report_cannot_start(&error.to_string()),
    }
}

/// Reads tokens from the monitor and replies to each with the result of its check, until the
/// monitor closes the channel.
fn answer_tokens(mut monitor: File, keys: &[IssuerKey], issuer: &OAuthIssuer) -> io::Result<()> {
    let mut buffer = vec![0; MAX_MONITOR_MESSAGE_BYTES];
    loop {
        let length = monitor.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let token: String = frame::decode_whole_frame(&buffer[..length])?;
        let result = check_signed_token(&token, keys, issuer);
        monitor.write_all(&frame::encode_frame(&result))?;
    }
}

/// Parses a JSON Web Key Set and returns its usable signing keys. Fails if there are none or too
/// many.
fn parse_key_set(jwks_text: &str) -> Result<Vec<IssuerKey>, String> {
    let key_set: Value = serde_json::from_str(jwks_text.trim_start_matches(BYTE_ORDER_MARK))
        .map_err(|cause| cause.to_string())?;
    let listed_keys = key_set["keys"]
        .as_array()
        .ok_or("it has no list `keys`. Save what the issuer's jwks_uri gives.")?;
    let keys: Vec<IssuerKey> = listed_keys.iter().filter_map(parse_signing_key).collect();
    if keys.is_empty() || keys.len() > MAX_SIGNING_KEYS {
        return Err(format!(
            "it has {} signing keys for RS256 with at least 2048 bits, ES256 or EdDSA, and must have 1 to {MAX_SIGNING_KEYS}.",
            keys.len()
        ));
    }
    Ok(keys)
}

/// Parses one JSON Web Key. Returns `None` unless it is a long enough key for signatures with
/// RS256, ES256 or EdDSA.
fn parse_signing_key(jwk: &Value) -> Option<IssuerKey> {
    let member = |name: &str| jwk[name].as_str();
    let (algorithm, algorithm_name) = match (member("kty")?, member("crv")) {
        ("RSA", _) => (Algorithm::RS256, "RS256"),
        ("EC", Some("P-256")) => (Algorithm::ES256, "ES256"),
        ("OKP", Some("Ed25519")) => (Algorithm::EdDSA, "EdDSA"),
        _ => return None,
    };
    let decoded = match algorithm {
        Algorithm::RS256 => DecodingKey::from_rsa_components(member("n")?, member("e")?),
        Algorithm::ES256 => DecodingKey::from_ec_components(member("x")?, member("y")?),
        _ => DecodingKey::from_ed_components(member("x")?),
    };
    let public_key = decoded.ok()?;
    let is_long_enough = match public_key.kind() {
        DecodingKeyKind::RsaModulusExponent { n, .. } => n.len() >= MIN_RSA_MODULUS_BYTES,
        DecodingKeyKind::SecretOrDer(point) => point.len() >= MIN_CURVE_POINT_BYTES,
    };
    let is_for_signatures = member("use").is_none_or(|usage| usage == "sig");
    let is_for_this_algorithm = member("alg").is_none_or(|name| name == algorithm_name);
    if !is_long_enough || !is_for_signatures || !is_for_this_algorithm {
        return None;
    }
    Some(IssuerKey { public_key, algorithm })
}

/// Checks a token's signature and then its claims. Nothing in a token is parsed until its signature
/// is found valid, so a stranger's bytes meet only base64 decoding and arithmetic.
fn check_signed_token(token: &str, keys: &[IssuerKey], issuer: &OAuthIssuer) -> TokenCheckResult {
    let (signed_part, signature) = token.rsplit_once('.').ok_or("The token is not known.")?;
    let signing_key = keys.iter().find(|key| {
        crypto::verify(signature, signed_part.as_bytes(), &key.public_key, key.algorithm)
            .unwrap_or(false)
    });
    let Some(key) = signing_key else {
        return Err("No key of the issuer has signed the token.".into());
    };
    let mut validation = Validation::new(key.algorithm);
    validation.leeway = CLOCK_SKEW_SECONDS;
    validation.validate_nbf = true;
    validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
    validation.set_issuer(&[&issuer.name]);
    validation.set_audience(&[&issuer.audience]);
    match jsonwebtoken::decode::<Value>(token, &key.public_key, &validation) {
        Ok(decoded) => Ok(decoded.claims.to_string()),
        Err(error) => Err(describe_invalid_claims(error.kind(), issuer)),
    }
}

/// Words, for the client, why a token with a valid signature is refused.
fn describe_invalid_claims(error: &ErrorKind, issuer: &OAuthIssuer) -> String {
    match error {
        ErrorKind::ExpiredSignature => "The token has expired.".into(),
        ErrorKind::ImmatureSignature => "The token is not good yet.".into(),
        ErrorKind::InvalidIssuer => format!("The token's iss is not {}.", issuer.name),
        ErrorKind::InvalidAudience => format!("The token's aud is not {}.", issuer.audience),
        ErrorKind::MissingRequiredClaim(claim) => format!("The token has no {claim}."),
        _ => "The token's header or claims are malformed.".into(),
    }
}
