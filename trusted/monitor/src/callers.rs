//! The team file's `[[callers]]` entries: which credentials an entry matches, and which name, role
//! and variables it gives to the client who shows such a credential.

use std::{
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::Value;
use sha2::{Digest, Sha256};
use shop_sql_config::variables::{self, VariableValues};
use shop_sql_ipc::{argument::ParameterValue, team::CallerRefusal};
use subtle::ConstantTimeEq;

use crate::{
    accounts::{UnixAccount, UnixGroup},
    claims::{self, Judgement, SignedToken, TokenClaims},
    role::TeamRole,
    team_file::CallerSection,
};

/// The SHA-256 hash of a bearer token.
pub type TokenHash = [u8; 32];

/// What identifies a client to the team service.
#[derive(Clone, PartialEq)]
pub enum Credential {
    /// The Unix user who, by the kernel's word, has connected to the service's socket.
    User(UnixAccount),
    /// The hash of a bearer token that is not known to be signed. The team file may list that hash.
    PlainToken(TokenHash),
    /// An OAuth token whose signature is valid.
    SignedToken(Rc<SignedToken>),
}

/// Which credentials one `[[callers]]` entry of the team file matches.
pub enum CredentialMatcher {
    /// Matches one Unix user.
    User(UnixAccount),
    /// Matches every member of one Unix group.
    Group(UnixGroup),
    /// Matches the one bearer token that has this hash.
    Token {
        /// The name that the team file gives to the token's holder.
        name: String,
        /// The SHA-256 hash of the token.
        hash: TokenHash,
    },
    /// Matches every signed token that has all of these claims.
    Claims(TokenClaims),
}

/// Where a policy's variable gets its value for one caller.
pub enum VariableSource {
    /// The value is written in the team file, or is the policy's default.
    Fixed(ParameterValue),
    /// The value is that of the claim with this name in the caller's signed token.
    Claim(String),
}

/// One checked `[[callers]]` entry of the team file.
pub struct CallerEntry {
    /// Which credentials the entry matches.
    pub matcher: CredentialMatcher,
    /// The role that the entry gives to a matching caller.
    pub role: Rc<TeamRole>,
    /// Where each variable of the role's policy gets its value, by the variable's name.
    pub variable_sources: BTreeMap<String, VariableSource>,
}

/// What the team file grants to an accepted caller: a name, a role, and values for the variables of
/// the role's policy.
#[derive(PartialEq)]
pub struct Admission {
    /// The caller's name in the audit log, such as `user:alice` or `token:ci`.
    pub caller_name: String,
    /// The role under whose policy the caller is served.
    pub role: Rc<TeamRole>,
    /// The caller's value for each variable of the role's policy.
    pub variables: VariableValues,
}

/// Returns the SHA-256 hash of a bearer token, which is how the team file lists a token.
pub fn hash_token(token: &str) -> TokenHash {
    Sha256::digest(token).into()
}

impl Credential {
    /// Returns whether the credential will still be valid after `duration`. Only a signed token
    /// expires, at the time of its `exp` claim.
    pub fn stays_valid_for(&self, duration: Duration) -> bool {
        let Self::SignedToken(token) = self else { return true };
        let Some(expiry) = token.claims.get("exp").and_then(Value::as_f64) else { return false };
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        (now + duration).as_secs_f64() < expiry
    }

    /// Returns the name that the audit log gives to the credential's holder. A plain token has no
    /// name of its own, and gets one from its entry in the team file.
    pub fn caller_name(&self) -> Option<String> {
        match self {
            Self::User(account) => Some(format!("user:{}", account.name)),
            Self::PlainToken(_) => None,
            Self::SignedToken(token) => {
                Some(format!("oauth:{}", token.claims.get("sub")?.as_str()?))
            }
        }
    }
}

impl CredentialMatcher {
    /// Builds the matcher of a `[[callers]]` entry, which must give exactly one kind of credential.
    fn from_section(section: &CallerSection) -> Result<Self, String> {
        let CallerSection { user, group, token_sha256, claims, name, .. } = section;
        match (user, group, token_sha256, claims, name) {
            (Some(user), None, None, None, None) => match UnixAccount::look_up(user)? {
                Some(account) => Ok(Self::User(account)),
                None => Err(format!("this machine has no user {user}.")),
            },
            (None, Some(group), None, None, None) => match UnixGroup::look_up(group)? {
                Some(group) => Ok(Self::Group(group)),
                None => Err(format!("this machine has no group {group}.")),
            },
            (None, None, Some(hex), None, Some(name)) if !name.is_empty() => {
                let hash = parse_token_hash(hex)
                    .ok_or("token_sha256 must be 64 hex digits, as `team token` prints them.")?;
                Ok(Self::Token { name: name.clone(), hash })
            }
            (None, None, None, Some(claims), None) => {
                if !claims::requires_only_single_values(claims) {
                    return Err("give each claim one text, number or boolean.".into());
                }
                Ok(Self::Claims(claims.clone()))
            }
            _ => {
                Err("give exactly one of user, group, claims, and token_sha256 with its name."
                    .into())
            }
        }
    }

    /// Judges whether this matcher matches `credential`. Token hashes are compared in constant
    /// time.
    pub(crate) fn judge(&self, credential: &Credential) -> Judgement {
        let matches = match (self, credential) {
            (Self::User(wanted), Credential::User(account)) => wanted.uid == account.uid,
            (Self::Group(wanted), Credential::User(account)) => {
                account.group_ids.contains(&wanted.gid)
            }
            (Self::Token { hash, .. }, Credential::PlainToken(shown)) => hash.ct_eq(shown).into(),
            (Self::Claims(wanted), Credential::SignedToken(token)) => {
                return claims::judge_claims(&token.claims, wanted);
            }
            _ => false,
        };
        if matches { Judgement::Matches } else { Judgement::DoesNotMatch }
    }
}

impl CallerEntry {
    /// Checks a `[[callers]]` entry as it is written, and looks up its user or group and its role.
    pub fn from_section(
        section: &CallerSection,
        roles: &BTreeMap<String, Rc<TeamRole>>,
    ) -> Result<Self, String> {
        let matcher = CredentialMatcher::from_section(section)?;
        let Some(role) = roles.get(&section.role) else {
            return Err(format!("there is no [roles.{}].", section.role));
        };
        let variable_sources = find_variable_sources(section, role)?;
        Ok(Self { matcher, role: Rc::clone(role), variable_sources })
    }

    /// Returns the name of the caller whose `credential` this entry matches.
    pub(crate) fn name_of_matching_caller(&self, credential: &Credential) -> Option<String> {
        match &self.matcher {
            CredentialMatcher::Token { name, .. } => Some(format!("token:{name}")),
            _ => credential.caller_name(),
        }
    }

    /// Gives this entry's role and variables to a caller whose credential matches the entry.
    /// Refuses the caller if a variable's value should come from a claim that the credential lacks.
    pub(crate) fn admit_caller(
        &self,
        caller_name: String,
        credential: &Credential,
    ) -> Result<Admission, CallerRefusal> {
        let mut variables = VariableValues::new();
        for (name, source) in &self.variable_sources {
            let value = match source {
                VariableSource::Fixed(value) => value.clone(),
                VariableSource::Claim(claim) => {
                    self.variable_from_claim(name, claim, credential).map_err(|reason| {
                        CallerRefusal::forbidden(reason).with_caller_name(&caller_name)
                    })?
                }
            };
            variables.insert(name.clone(), value);
        }
        Ok(Admission { caller_name, role: Rc::clone(&self.role), variables })
    }

    /// Reads a variable's value from a claim of a signed token. The claim must have the type that
    /// the policy gives the variable, and a value that the role allows.
    fn variable_from_claim(
        &self,
        variable_name: &str,
        claim_name: &str,
        credential: &Credential,
    ) -> Result<ParameterValue, String> {
        let Credential::SignedToken(token) = credential else {
            return Err("The credential has no claims.".into());
        };
        let kind = self.role.declared_variables[variable_name].kind;
        let claim = claims::find_claim(&token.claims, claim_name)?;
        let value = claims::spellings_of_single_value(claim.unwrap_or(&Value::Null))
            .iter()
            .find_map(|spelling| variables::parameter_value_from_json(kind, spelling))
            .ok_or(format!("The token's claim {claim_name} is missing or of the wrong type."))?;
        self.role
            .check_value(variable_name, &value)
            .map_err(|mistake| format!("The token's claim {claim_name} {mistake}"))?;
        Ok(value)
    }
}

/// Decides where each variable of a role's policy gets its value under one `[[callers]]` entry:
/// from the entry's `set`, from its `set_from_claims`, or from the policy's default.
fn find_variable_sources(
    section: &CallerSection,
    role: &TeamRole,
) -> Result<BTreeMap<String, VariableSource>, String> {
    for name in section.set.keys().chain(section.set_from_claims.keys()) {
        if !role.declared_variables.contains_key(name) {
            return Err(format!("the policy of {} has no variable {name}.", role.name));
        }
    }
    let mut sources = BTreeMap::new();
    for (name, variable) in &role.declared_variables {
        let source = match (section.set.get(name), section.set_from_claims.get(name)) {
            (Some(written), None) => {
                let value = variables::parameter_value_from_json(variable.kind, written).ok_or(
                    format!("set.{name} is not of the type that the policy gives that variable."),
                )?;
                role.check_value(name, &value)
                    .map_err(|mistake| format!("set.{name} {mistake}"))?;
                VariableSource::Fixed(value)
            }
            (None, None) => {
                let default = variables::default_value_of(variable)
                    .ok_or(format!("the policy's variable {name} needs set.{name}."))?;
                VariableSource::Fixed(default)
            }
            (None, Some(claim)) if section.claims.is_some() => VariableSource::Claim(claim.clone()),
            _ => return Err(format!("set_from_claims.{name} needs claims, and no set.{name}.")),
        };
        sources.insert(name.clone(), source);
    }
    Ok(sources)
}

/// Parses a token's hash from 64 hexadecimal digits. Returns `None` for any other text.
fn parse_token_hash(hex: &str) -> Option<TokenHash> {
    let mut hash = TokenHash::default();
    if hex.len() != 2 * hash.len() {
        return None;
    }
    for (byte, digits) in hash.iter_mut().zip(hex.as_bytes().chunks(2)) {
        let high = char::from(digits[0]).to_digit(16)?;
        let low = char::from(digits[1]).to_digit(16)?;
        *byte = (16 * high + low) as u8;
    }
    Some(hash)
}
