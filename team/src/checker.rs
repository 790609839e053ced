//! The token checker: a process that tells the monitor whether an OAuth token (a JWT) was signed by
//! the configured issuer, is meant for this service, and is in date.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::OwnedFd,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, TokenData, Validation, crypto, errors::ErrorKind};
use serde_json::Value;
use shop_sql_console::printing::{EXIT_SUCCESS, report_cannot_start};
use shop_sql_ipc::{
    frame,
    team::{
        KeySetReport, MAX_MONITOR_MESSAGE_BYTES, MonitorToChecker, OAuthIssuer, TokenCheckResult,
        VerifiedToken,
    },
};
use shop_sql_sandbox::profile::Confined;

use crate::issuer_keys::{IssuerKey, KeySet, parse_key_set};

/// How many seconds the issuer's clock may be ahead of this machine's. The allowance does not
/// prolong a token, since the monitor holds each token to its expiry exactly.
const CLOCK_SKEW_SECONDS: u64 = 30;
/// The member of the claim `events` that OpenID Connect requires of every logout token.
const LOGOUT_EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";

/// Runs the confined token checker: answers each message from the monitor, until the monitor closes
/// the channel. Returns the exit status.
pub fn run_token_checker(_: Confined, issuer: &OAuthIssuer, monitor_channel: OwnedFd) -> i32 {
    match answer_monitor(File::from(monitor_channel), issuer) {
        Ok(()) => EXIT_SUCCESS,
        Err(error) => report_cannot_start(&error.to_string()),
    }
}

/// Reads messages from the monitor and replies to each, until the monitor closes the channel.
fn answer_monitor(mut monitor: File, issuer: &OAuthIssuer) -> io::Result<()> {
    let key_set = parse_key_set(&issuer.jwks_text);
    let keys = key_set.as_ref().map_or(&[][..], |set| &set.usable);
    let mut buffer = vec![0; MAX_MONITOR_MESSAGE_BYTES];
    loop {
        let length = monitor.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let reply = match frame::decode_whole_frame(&buffer[..length])? {
            MonitorToChecker::CheckToken(token) => {
                frame::encode_frame(&check_signed_token(&token, keys, issuer))
            }
            MonitorToChecker::ReportOnKeys => {
                frame::encode_frame(&key_set.as_ref().map(report_on_keys))
            }
        };
        monitor.write_all(&reply)?;
    }
}

fn report_on_keys(keys: &KeySet) -> KeySetReport {
    KeySetReport {
        usable: keys.usable.iter().map(|key| key.fingerprint).collect(),
        unusable: keys.unusable.clone(),
    }
}

/// Checks a token's signature and then its claims. No JSON in a token is parsed until its signature
/// is found valid, so a stranger's bytes meet only base64 decoding, a search and arithmetic.
fn check_signed_token(token: &str, keys: &[IssuerKey], issuer: &OAuthIssuer) -> TokenCheckResult {
    let (signed_part, signature) = token.rsplit_once('.').ok_or("The token is not known.")?;
    let not_signed = "No key of the issuer has signed the token.";
    let algorithm = find_named_algorithm(token).ok_or(not_signed)?;
    let has_signed = |key: &&IssuerKey| {
        key.algorithms.contains(&algorithm)
            && crypto::verify(signature, signed_part.as_bytes(), &key.public_key, algorithm)
                .unwrap_or(false)
    };
    let key = keys.iter().find(has_signed).ok_or(not_signed)?;

    let mut validation = Validation::new(algorithm);
    validation.leeway = CLOCK_SKEW_SECONDS;
    validation.validate_nbf = true;
    validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
    validation.set_issuer(&[&issuer.name]);
    validation.set_audience(&[&issuer.audience]);
    let decoded = jsonwebtoken::decode::<Value>(token, &key.public_key, &validation)
        .map_err(|error| describe_invalid_claims(error.kind(), issuer))?;
    check_is_access_token(&decoded)?;
    Ok(VerifiedToken { claims_json: decoded.claims.to_string(), signing_key: key.fingerprint })
}

/// Finds the text after `"alg":` in a token's header, so that a forged token costs one attempt for
/// each key, and not six. A wrong find can only refuse a token, as the header is parsed in the end.
fn find_named_algorithm(token: &str) -> Option<Algorithm> {
    let (encoded_header, _) = token.split_once('.')?;
    let header = String::from_utf8(URL_SAFE_NO_PAD.decode(encoded_header).ok()?).ok()?;
    let pieces: Vec<&str> = header.split('"').collect();
    let member = pieces.windows(3).find(|member| member[0] == "alg" && member[1].trim() == ":")?;
    member[2].parse().ok()
}

/// Fails if a token shows a sign of being an ID token or a logout token. An issuer signs those with
/// the same keys, and often for the same audience, but they grant no access.
fn check_is_access_token(token: &TokenData<Value>) -> Result<(), &'static str> {
    if let Some(media_type) = &token.header.typ {
        // RFC 7515, section 4.1.9, ignores the letter case and makes the prefix optional.
        let media_type = media_type.to_ascii_lowercase();
        let subtype = media_type.strip_prefix("application/").unwrap_or(&media_type);
        if subtype != "jwt" && subtype != "at+jwt" {
            return Err("The token is not an access token: its typ is neither JWT nor at+jwt.");
        }
    }
    // Cognito marks its tokens with the claim `token_use`, and Keycloak with the claim `typ`.
    let claims = &token.claims;
    if claims["token_use"] == "id" || claims["typ"] == "ID" {
        return Err("The token is an ID token. Send the access token.");
    }
    if claims["typ"] == "Logout" || claims["events"].get(LOGOUT_EVENT).is_some() {
        return Err("The token is a logout token. Send the access token.");
    }
    Ok(())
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
