//! The entries of `[[callers]]`, and what each gives to a credential that it matches.

use std::{
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use shop_sql_config::{variables, variables::Variables};
use shop_sql_ipc::argument::Argument;
use subtle::ConstantTimeEq;

use crate::{
    accounts::{Account, Group},
    file::CallerKeys,
    messages::{Grounds, Refusal},
    role::Role,
};

pub type TokenHash = [u8; 32];
pub type Claims = Map<String, Value>;

#[derive(Clone, PartialEq)]
pub enum Credential {
    User(Account),
    Token(TokenHash),
    /// Those of a token whose signature holds. They have a `sub`.
    Signed(Rc<Claims>),
}

pub enum Matcher {
    User(Account),
    Group(Group),
    Token { name: String, hash: TokenHash },
    Claims(Claims),
}

/// Where a variable gets its value.
pub enum Source {
    Fixed(Argument),
    Claim(String),
}

pub struct Entry {
    pub matcher: Matcher,
    pub role: Rc<Role>,
    /// There is one for each of the role's variables.
    pub sources: BTreeMap<String, Source>,
}

#[derive(PartialEq)]
pub struct Admission {
    pub caller: String,
    pub role: Rc<Role>,
    pub variables: Variables,
}

pub fn hash_of(token: &str) -> TokenHash {
    Sha256::digest(token).into()
}

impl Credential {
    pub fn is_good_for(&self, time: Duration) -> bool {
        let Self::Signed(claims) = self else { return true };
        let then = (UNIX_EPOCH.elapsed().unwrap_or_default() + time).as_secs_f64();
        claims.get("exp").and_then(Value::as_f64).is_some_and(|expiry| then < expiry)
    }

    /// As the log gives it. A plain token has its name from its entry.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::User(account) => Some(format!("user:{}", account.name)),
            Self::Token(_) => None,
            Self::Signed(claims) => Some(format!("oauth:{}", claims.get("sub")?.as_str()?)),
        }
    }
}

impl Entry {
    pub fn new(keys: CallerKeys, roles: &BTreeMap<String, Rc<Role>>) -> Result<Self, String> {
        let CallerKeys { user, group, name, token_sha256, claims, role, set, set_from_claims } =
            keys;
        let matcher = match (user, group, token_sha256, claims, name) {
            (Some(user), None, None, None, None) => Matcher::User(
                Account::find(&user)?.ok_or(format!("this machine has no user {user}."))?,
            ),
            (None, Some(group), None, None, None) => Matcher::Group(
                Group::find(&group)?.ok_or(format!("this machine has no group {group}."))?,
            ),
            (None, None, Some(hex), None, Some(name)) if !name.is_empty() => {
                let hash = from_hex(&hex)
                    .ok_or("token_sha256 must be 64 hex digits, as `team token` prints them.")?;
                Matcher::Token { name, hash }
            }
            (None, None, None, Some(claims), None) if names_a_value(&claims) => {
                Matcher::Claims(claims)
            }
            (None, None, None, Some(_), None) => {
                return Err("give each claim one text, number or boolean.".into());
            }
            _ => {
                return Err(
                    "give exactly one of user, group, claims, and token_sha256 with its name."
                        .into(),
                );
            }
        };
        let role = Rc::clone(roles.get(&role).ok_or(format!("there is no [roles.{role}]."))?);
        if let Some(unknown) = set
            .keys()
            .chain(set_from_claims.keys())
            .find(|name| !role.variables.contains_key(*name))
        {
            return Err(format!("the policy of {} has no variable {unknown}.", role.name));
        }
        let mut sources = BTreeMap::new();
        for (name, variable) in &role.variables {
            let source = match (set.get(name), set_from_claims.get(name)) {
                (Some(value), None) => {
                    Source::Fixed(variables::from_json(variable.kind, value).ok_or(format!(
                        "set.{name} is not of the type that the policy gives that variable."
                    ))?)
                }
                (None, None) => Source::Fixed(
                    variables::default_of(variable)
                        .ok_or(format!("the policy's variable {name} needs set.{name}."))?,
                ),
                (None, Some(claim)) if matches!(matcher, Matcher::Claims(_)) => {
                    Source::Claim(claim.clone())
                }
                _ => {
                    return Err(format!("set_from_claims.{name} needs claims, and no set.{name}."));
                }
            };
            sources.insert(name.clone(), source);
        }
        Ok(Self { matcher, role, sources })
    }

    /// None if the credential is not for this entry.
    pub fn admit(&self, credential: &Credential) -> Option<Result<Admission, Refusal>> {
        let caller = match (&self.matcher, credential) {
            (Matcher::User(own), Credential::User(account)) if own.uid == account.uid => {
                credential.name()
            }
            (Matcher::Group(own), Credential::User(account))
                if account.groups.contains(&own.gid) =>
            {
                credential.name()
            }
            (Matcher::Claims(wanted), Credential::Signed(claims)) if all_hold(wanted, claims) => {
                credential.name()
            }
            (Matcher::Token { name, hash }, Credential::Token(given))
                if hash.ct_eq(given).into() =>
            {
                Some(format!("token:{name}"))
            }
            _ => None,
        }?;
        let value = |(name, source): (&String, &Source)| match (source, credential) {
            (Source::Fixed(value), _) => Ok((name.clone(), value.clone())),
            (Source::Claim(claim), Credential::Signed(claims)) => {
                let nested = || {
                    let (outer, inner) = claim.split_once('.')?;
                    inner.split('.').try_fold(claims.get(outer)?, |value, name| value.get(name))
                };
                let value = claims.get(claim).or_else(nested);
                let value = value
                    .and_then(|value| variables::from_json(self.role.variables[name].kind, value));
                Ok((
                    name.clone(),
                    value.ok_or(format!(
                        "The token's claim {claim} is missing or of the wrong type."
                    ))?,
                ))
            }
            (Source::Claim(_), _) => Err("The credential has no claims.".into()),
        };
        Some(match self.sources.iter().map(value).collect::<Result<_, String>>() {
            Ok(variables) => Ok(Admission { caller, role: Rc::clone(&self.role), variables }),
            Err(reason) => Err(Refusal::new(Grounds::Forbidden, reason).of(&caller)),
        })
    }
}

/// An empty table would match every token.
fn names_a_value(claims: &Claims) -> bool {
    !claims.is_empty()
        && claims.values().all(|value| value.as_object().map_or(!value.is_array(), names_a_value))
}

fn all_hold(wanted: &Claims, claims: &Claims) -> bool {
    wanted.iter().all(|(name, value)| match (value, claims.get(name)) {
        (Value::Object(wanted), Some(Value::Object(claims))) => all_hold(wanted, claims),
        (_, Some(Value::Array(all))) => all.contains(value),
        (_, claim) => claim == Some(value),
    })
}

fn from_hex(text: &str) -> Option<TokenHash> {
    let digits: Vec<u8> =
        text.chars().map(|digit| Some(digit.to_digit(16)? as u8)).collect::<Option<_>>()?;
    let digits: [u8; 64] = digits.try_into().ok()?;
    Some(std::array::from_fn(|at| digits[2 * at] << 4 | digits[2 * at + 1]))
}
