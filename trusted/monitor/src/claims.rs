//! The claims of a signed token: how a name finds a claim, and whether the claims satisfy a
//! `[[callers]]` entry.
//!
//! A dot in a name may be a step into an object, or a part of a claim's own name. So `org.id` finds
//! the 7 in `{"org": {"id": 7}}` and in `{"org.id": 7}`. A token that has both is in doubt, and so
//! is one whose issuer says that it left the claim out. A doubt never counts as "does not match",
//! since the caller would then fall through to a later entry, whose role may be wider.

use serde_json::{Map, Value};
use shop_sql_ipc::team::KeyFingerprint;

/// The claims of a signed token (a JWT), as a JSON object.
pub type TokenClaims = Map<String, Value>;

/// An OAuth token whose signature the token checker has found valid.
#[derive(PartialEq)]
pub struct SignedToken {
    /// The token's claims, which always include `sub` and `exp`.
    pub claims: TokenClaims,
    /// What two tokens of one caller must have in common to share a front.
    pub label: TokenLabel,
}

/// What sets a signed token's front apart from its caller's other fronts. The clerk knows a front's
/// claims from the monitor, so a front cannot change them. A front that serves the tokens of only one
/// key can be ended when that key is removed, at no cost to other tokens.
#[derive(Clone, PartialEq)]
pub struct TokenLabel {
    /// The issuer's key that has signed the token.
    pub signing_key: KeyFingerprint,
    /// The claims for each record of a call, as the text of a JSON object, if there are any.
    pub logged_claims: Option<String>,
}

/// The claims whose text is a list of OAuth scopes with spaces between them.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];

/// Whether a `[[callers]]` entry matches a credential.
#[derive(Debug, PartialEq)]
pub enum Judgement {
    /// The entry applies to the caller.
    Matches,
    /// The entry does not apply to the caller, so the next entry is tried.
    DoesNotMatch,
    /// The entry may or may not apply, so the caller is refused with this sentence.
    CannotBeJudged(String),
}

/// Returns whether the claims that an entry requires hold no list and no empty table, at any depth.
/// An empty table would match every token.
pub fn requires_only_single_values(required: &TokenClaims) -> bool {
    if required.is_empty() {
        return false;
    }
    required.values().all(|value| match value {
        Value::Object(nested) => requires_only_single_values(nested),
        Value::Array(_) => false,
        _ => true,
    })
}

/// Judges whether a token's `claims` include all the `required` ones. One claim that plainly does
/// not match settles the question, even if another is in doubt.
pub fn judge_claims(claims: &TokenClaims, required: &TokenClaims) -> Judgement {
    let mut judgement = Judgement::Matches;
    for (name, required_value) in list_by_dotted_name(required) {
        match find_claim(claims, &name) {
            Ok(Some(claim)) if claim_holds(&name, claim, required_value) => {}
            Ok(Some(claim)) if is_same_boolean_in_other_type(claim, required_value) => {
                let doubt =
                    format!("The claim {name} is a boolean on one side, and text on the other.");
                judgement = Judgement::CannotBeJudged(doubt);
            }
            Ok(_) => return Judgement::DoesNotMatch,
            Err(doubt) => judgement = Judgement::CannotBeJudged(doubt),
        }
    }
    judgement
}

/// Finds a token's claim by a name that may hold dots. Fails, with a sentence for the caller, if
/// the issuer left that claim out or if the name fits more than one claim.
pub fn find_claim<'a>(claims: &'a TokenClaims, name: &str) -> Result<Option<&'a Value>, String> {
    if issuer_left_out(claims, name) {
        return Err(format!("The token says that its issuer left the claim {name} out."));
    }
    match find_all_readings(claims, name)[..] {
        [] => Ok(None),
        [claim] => Ok(Some(claim)),
        _ => Err(format!("The name {name} fits more than one of the token's claims.")),
    }
}

/// Returns the named claims as the text of a JSON object, or `None` if the token has none of them. A
/// claim that is in doubt is left out.
pub fn select_claims(claims: &TokenClaims, names: &[String]) -> Option<String> {
    let mut selected = TokenClaims::new();
    for name in names {
        if let Ok(Some(claim)) = find_claim(claims, name) {
            selected.insert(name.clone(), claim.clone());
        }
    }
    if selected.is_empty() {
        return None;
    }
    Some(Value::Object(selected).to_string())
}

/// Lists the ways in which a variable's value can be read from a claim: an integer and its
/// canonical text stand for each other, and a list of one value stands for that value.
pub fn spellings_of_single_value(claim: &Value) -> Vec<Value> {
    let value = match claim.as_array().map(Vec::as_slice) {
        Some([only_item]) => only_item,
        _ => claim,
    };
    let mut spellings = vec![value.clone()];
    if let Some(text) = as_text(value) {
        if let Ok(integer) = text.parse::<i64>()
            && integer.to_string() == text
        {
            spellings.push(integer.into());
        }
        spellings.push(text.into());
    }
    spellings
}

/// Lists the single values in an entry's nested tables of claims, each with its dotted name.
fn list_by_dotted_name(required: &TokenClaims) -> Vec<(String, &Value)> {
    let mut values = Vec::new();
    for (name, value) in required {
        let Value::Object(nested) = value else {
            values.push((name.clone(), value));
            continue;
        };
        for (inner_name, inner_value) in list_by_dotted_name(nested) {
            values.push((format!("{name}.{inner_name}"), inner_value));
        }
    }
    values
}

/// Lists every value in `object` that the dotted `name` can stand for.
fn find_all_readings<'a>(object: &'a TokenClaims, name: &str) -> Vec<&'a Value> {
    let mut readings = Vec::from_iter(object.get(name));
    for (dot, _) in name.match_indices('.') {
        if let Some(Value::Object(nested)) = object.get(&name[..dot]) {
            readings.extend(find_all_readings(nested, &name[dot + 1..]));
        }
    }
    readings
}

/// Returns whether the token says that the named claim, or one that would contain it, is kept
/// elsewhere. OpenID Connect lists such claims in `_claim_names`. Entra does that for a person with
/// too many groups, or else sets `hasgroups`.
fn issuer_left_out(claims: &TokenClaims, name: &str) -> bool {
    let mut left_out: Vec<&str> = Vec::new();
    if let Some(Value::Object(sources)) = claims.get("_claim_names") {
        left_out.extend(sources.keys().map(String::as_str));
    }
    if claims.get("hasgroups").is_some_and(is_set) {
        left_out.push("groups");
    }
    left_out.iter().any(|outer| name == *outer || name.starts_with(&format!("{outer}.")))
}

/// Returns whether the claim with this name holds the `required` value. A list holds its items, an
/// object holds those of its keys that are set, and a text of scopes holds each scope.
fn claim_holds(name: &str, claim: &Value, required: &Value) -> bool {
    let items = match claim {
        Value::Object(members) => {
            return as_text(required).is_some_and(|key| members.get(&key).is_some_and(is_set));
        }
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    let Some(required_text) = as_text(required) else { return items.contains(required) };
    let texts: Vec<String> = items.iter().filter_map(as_text).collect();
    if SCOPE_CLAIMS.contains(&name) {
        let scopes: Vec<&str> = texts.iter().flat_map(|text| text.split(' ')).collect();
        return required_text.split(' ').all(|scope| scopes.contains(&scope));
    }
    texts.contains(&required_text)
}

/// Returns whether one value is a boolean and the other is that boolean's text. Some issuers write
/// `"true"`, and an entry that denies by such a claim must not be passed over.
fn is_same_boolean_in_other_type(claim: &Value, required: &Value) -> bool {
    match (claim, required) {
        (Value::Bool(flag), Value::String(text)) | (Value::String(text), Value::Bool(flag)) => {
            text.eq_ignore_ascii_case(&flag.to_string())
        }
        _ => false,
    }
}

/// Returns a text as it is, and an integer as its canonical decimal text.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

/// Returns whether a value is anything but false, null or empty.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        Value::Bool(true) | Value::Number(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_match_as_issuers_write_them_and_a_doubt_is_no_mismatch() {
        let overage = json!({ "tid": "t", "_claim_names": { "groups": "src1" } });
        let (yes, no, doubt) = (Some(true), Some(false), None);
        for (required, claims, expected) in [
            (json!({ "scope": "b" }), json!({ "scope": "a b c" }), yes),
            (json!({ "scope": "c a" }), json!({ "scope": "a b c" }), yes),
            (json!({ "scp": "b" }), json!({ "scp": ["a", "b"] }), yes),
            (json!({ "scp": "b" }), json!({ "scp": "a bc" }), no),
            (json!({ "groups": "b" }), json!({ "groups": "a b" }), no),
            (json!({ "roles": "a" }), json!({ "roles": { "a": { "1": "x" } } }), yes),
            (json!({ "roles": "a" }), json!({ "roles": { "a": false, "b": true } }), no),
            (json!({ "roles": "a" }), json!({ "roles": { "a": [] } }), no),
            (json!({ "org": 17 }), json!({ "org": "17" }), yes),
            (json!({ "org": "17" }), json!({ "org": [3, 17] }), yes),
            (json!({ "org": 17 }), json!({ "org": "017" }), no),
            (json!({ "org": 17 }), json!({ "org": 17.0 }), no),
            (json!({ "on": true }), json!({ "on": true }), yes),
            (json!({ "on": true }), json!({ "on": "true" }), doubt),
            (json!({ "on": true }), json!({ "on": "false" }), no),
            (json!({ "https://a.com/o.id": 1 }), json!({ "https://a.com/o": { "id": 1 } }), yes),
            (json!({ "o": { "id": 1 } }), json!({ "o.id": 1 }), yes),
            (json!({ "o": { "id": 1 } }), json!({ "o.id": 2, "o": { "id": 1 } }), doubt),
            (json!({ "groups": "g" }), json!({ "hasgroups": true }), doubt),
            (json!({ "groups": "g" }), json!({ "hasgroups": false }), no),
            (json!({ "groups": "g", "tid": "t" }), overage.clone(), doubt),
            (json!({ "groups": { "a": "g" } }), overage.clone(), doubt),
            (json!({ "groups": "g", "tid": "other" }), overage.clone(), no),
            (json!({ "tid": "t" }), overage, yes),
        ] {
            let outcome =
                match judge_claims(claims.as_object().unwrap(), required.as_object().unwrap()) {
                    Judgement::Matches => yes,
                    Judgement::DoesNotMatch => no,
                    Judgement::CannotBeJudged(_) => doubt,
                };
            assert_eq!(outcome, expected, "{required} against {claims}");
        }
    }
}
