//! Reads an OAuth issuer's public keys from a JSON Web Key Set (RFC 7517), for the token checker.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey, crypto};
use serde_json::Value;
use sha2::{Digest, Sha256};
use shop_sql_ipc::team::KeyFingerprint;

/// The most signing keys that an issuer may have. The limit bounds the work for a forged token,
/// which may be tried against every key.
const MAX_SIGNING_KEYS: usize = 32;
/// The most keys of any kind that a set may list, so that the report on them fits in one message.
const MAX_LISTED_KEYS: usize = 100;
/// The most characters of a key's `kid` that a message quotes.
const MAX_QUOTED_CHARACTERS: usize = 64;
/// The accepted lengths of an RSA modulus, in bytes: 2048 to 8192 bits.
const RSA_MODULUS_BYTES: std::ops::RangeInclusive<usize> = 256..=1024;
/// The first byte of an elliptic-curve point that is written as both of its coordinates.
const UNCOMPRESSED_POINT: u8 = 4;
/// The character with which some editors start a UTF-8 file, and which JSON does not allow.
const BYTE_ORDER_MARK: char = '\u{feff}';

const RSA_ALGORITHMS: [Algorithm; 6] = [
    Algorithm::RS256,
    Algorithm::RS384,
    Algorithm::RS512,
    Algorithm::PS256,
    Algorithm::PS384,
    Algorithm::PS512,
];

/// One of the issuer's public keys.
pub struct IssuerKey {
    /// The key, in the form that verifies signatures.
    pub public_key: DecodingKey,
    /// The only algorithms that are accepted for this key, so that a token cannot choose another.
    pub algorithms: Vec<Algorithm>,
    /// The hash of the key's numbers, which stays the same however the key is written.
    pub fingerprint: KeyFingerprint,
}

/// The keys of an issuer.
pub struct KeySet {
    /// The keys that can verify a token. There is at least one.
    pub usable: Vec<IssuerKey>,
    /// A sentence for each other key, which names the key and says why it cannot be used.
    pub unusable: Vec<String>,
}

/// Parses a JSON Web Key Set. Fails if it has too many keys. A set with no usable key is valid, and
/// withdraws every earlier key.
pub fn parse_key_set(jwks_text: &str) -> Result<KeySet, String> {
    let key_set: Value = serde_json::from_str(jwks_text.trim_start_matches(BYTE_ORDER_MARK))
        .map_err(|cause| format!("it is not JSON: {cause}."))?;
    let listed_keys = key_set["keys"]
        .as_array()
        .ok_or("it has no list `keys`. Save what the issuer's jwks_uri gives.")?;
    if listed_keys.len() > MAX_LISTED_KEYS {
        return Err(format!("it lists more than {MAX_LISTED_KEYS} keys."));
    }
    let mut keys = KeySet { usable: Vec::new(), unusable: Vec::new() };
    for (index, jwk) in listed_keys.iter().enumerate() {
        match parse_signing_key(jwk) {
            Ok(key) => keys.usable.push(key),
            Err(reason) => {
                keys.unusable.push(format!("{} cannot be used: {reason}.", name_key(index, jwk)));
            }
        }
    }
    if keys.usable.len() > MAX_SIGNING_KEYS {
        let count = keys.usable.len();
        let summary =
            format!("it has {count} signing keys, and may have at most {MAX_SIGNING_KEYS}.");
        return Err([vec![summary], keys.unusable].concat().join(" "));
    }
    Ok(keys)
}

/// Names a key for the operator, by its place in the set and by its `kid` if it has one.
fn name_key(index: usize, jwk: &Value) -> String {
    let Some(kid) = jwk["kid"].as_str() else { return format!("Key {}", index + 1) };
    let shown: String =
        kid.chars().filter(|letter| !letter.is_control()).take(MAX_QUOTED_CHARACTERS).collect();
    format!("Key {} ({shown})", index + 1)
}

/// Parses one JSON Web Key, or says why it cannot verify a token.
fn parse_signing_key(jwk: &Value) -> Result<IssuerKey, String> {
    if jwk["use"].as_str().is_some_and(|usage| usage != "sig") {
        return Err("its `use` is not sig, so it is not for signatures".into());
    }
    let mut key = match (jwk["kty"].as_str(), jwk["crv"].as_str()) {
        (Some("RSA"), _) => parse_rsa_key(jwk)?,
        (Some("EC"), Some("P-256")) => parse_curve_key(jwk, Algorithm::ES256, 32)?,
        (Some("EC"), Some("P-384")) => parse_curve_key(jwk, Algorithm::ES384, 48)?,
        (Some("OKP"), Some("Ed25519")) => parse_ed25519_key(jwk)?,
        (Some("EC" | "OKP"), _) => return Err("its curve is not P-256, P-384 or Ed25519".into()),
        _ => return Err("its `kty` is not RSA, EC or OKP".into()),
    };
    // A wrong signature gives `Ok(false)`, so an error here is about the key.
    if crypto::verify("", b"", &key.public_key, key.algorithms[0]).is_err() {
        return Err("it is not a point on its curve".into());
    }
    if let Some(name) = jwk["alg"].as_str() {
        let named = name.parse().ok().filter(|algorithm| key.algorithms.contains(algorithm));
        key.algorithms = vec![named.ok_or(format!("its `alg` is not among {:?}", key.algorithms))?];
    }
    Ok(key)
}

fn parse_rsa_key(jwk: &Value) -> Result<IssuerKey, String> {
    let modulus = decode_number(jwk, "n")?;
    let exponent = decode_number(jwk, "e")?;
    if !RSA_MODULUS_BYTES.contains(&modulus.len()) {
        return Err(format!("it has {} bits, and needs 2048 to 8192", 8 * modulus.len()));
    }
    let is_odd = |number: &[u8]| number.last().is_some_and(|byte| byte % 2 == 1);
    if !is_odd(&modulus) || !is_odd(&exponent) || exponent == [1] || exponent.len() > 4 {
        return Err("its `n` and `e` are not those of an RSA key".into());
    }
    Ok(IssuerKey {
        public_key: DecodingKey::from_rsa_raw_components(&modulus, &exponent),
        algorithms: RSA_ALGORITHMS.into(),
        fingerprint: Sha256::digest([modulus, exponent].concat()).into(),
    })
}

fn parse_curve_key(
    jwk: &Value,
    algorithm: Algorithm,
    coordinate_bytes: usize,
) -> Result<IssuerKey, String> {
    let mut point = vec![UNCOMPRESSED_POINT];
    for name in ["x", "y"] {
        let coordinate = decode_number(jwk, name)?;
        let leading_zeros = coordinate_bytes
            .checked_sub(coordinate.len())
            .ok_or(format!("its `{name}` is too long for its curve"))?;
        point.extend(vec![0; leading_zeros]);
        point.extend(coordinate);
    }
    Ok(IssuerKey {
        public_key: DecodingKey::from_ec_der(&point),
        algorithms: vec![algorithm],
        fingerprint: Sha256::digest(&point).into(),
    })
}

fn parse_ed25519_key(jwk: &Value) -> Result<IssuerKey, String> {
    let point = decode_bytes(jwk, "x")?;
    if point.len() != 32 {
        return Err("its `x` does not have 32 bytes".into());
    }
    Ok(IssuerKey {
        public_key: DecodingKey::from_ed_der(&point),
        algorithms: vec![Algorithm::EdDSA],
        fingerprint: Sha256::digest(&point).into(),
    })
}

/// Decodes a big-endian number of a key, without the zero bytes that some issuers put before it.
fn decode_number(jwk: &Value, name: &str) -> Result<Vec<u8>, String> {
    Ok(decode_bytes(jwk, name)?.into_iter().skip_while(|&byte| byte == 0).collect())
}

/// Decodes a member of a key from base64url. Some issuers write plain base64, or pad it with `=`.
fn decode_bytes(jwk: &Value, name: &str) -> Result<Vec<u8>, String> {
    let written = jwk[name].as_str().ok_or(format!("it has no `{name}`"))?;
    let base64url = written.trim_end_matches('=').replace('+', "-").replace('/', "_");
    URL_SAFE_NO_PAD.decode(base64url).map_err(|_| format!("its `{name}` is not base64url"))
}
