//! The team file's `[[callers]]` entries: which credentials an entry matches, and which name, role
//! and variables it gives to the client who shows such a credential.

use std::{
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::Value;
use sha2::{Digest, Sha256};
use shop_sql_config::variables::{self, VariableValues};
use shop_sql_ipc::{argument::ParameterValue, team::CallerRefusal};
use subtle::ConstantTimeEq;

use crate::{
    accounts::{AccountDirectory, UnixAccount},
    claims::{self, Judgement, SignedToken, TokenClaims, TokenLabel},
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
    /// Matches the Unix user with this name or id.
    User(String),
    /// Matches every member of the Unix group with this name or id.
    Group(String),
    /// Matches the one bearer token that has this hash.
    Token {
        /// The name that the team file gives to the token's holder.
        name: String,
        /// The SHA-256 hash of the token.
        hash: TokenHash,
    },
    /// Matches every signed token that has all of these claims.
    Claims(TokenClaims),
    /// The entry is written wrongly, so it cannot be judged for the callers whom it may mean.
    Malformed {
        /// Whether the entry may mean a Unix user.
        may_mean_user: bool,
        /// Whether the entry may mean a signed token.
        may_mean_signed_token: bool,
        /// Whether the entry may mean a token that a later entry lists.
        may_mean_plain_token: bool,
    },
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
    /// What the entry gives to a matching caller.
    pub grant: Grant,
    /// The time from which the entry refuses its callers.
    pub expires_at: Option<SystemTime>,
}

/// What a `[[callers]]` entry gives to a caller whom it matches.
pub enum Grant {
    /// A refusal, as the entry's `deny` asks.
    Deny,
    /// A role, with values for its variables.
    Role {
        /// The role.
        role: Rc<TeamRole>,
        /// Where each variable of the role's policy gets its value, by the variable's name.
        variable_sources: BTreeMap<String, VariableSource>,
    },
    /// A refusal, since the entry has a mistake or its role's policy does not load.
    Broken,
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
    /// The key and the logged claims of the caller's token, if that is a signed token.
    pub token_label: Option<TokenLabel>,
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
            (Some(user), None, None, None, None) => Ok(Self::User(user.clone())),
            (None, Some(group), None, None, None) => Ok(Self::Group(group.clone())),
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

    /// Builds the matcher of an entry that does not say properly whom it matches.
    fn malformed(section: &CallerSection) -> Self {
        let has_user = section.user.is_some() || section.group.is_some();
        let has_token = section.token_sha256.is_some() || section.name.is_some();
        let has_nothing = !has_user && !has_token && section.claims.is_none();
        Self::Malformed {
            may_mean_user: has_user || has_nothing,
            may_mean_signed_token: section.claims.is_some() || has_nothing,
            may_mean_plain_token: section.deny && (has_token || has_nothing),
        }
    }

    /// Judges whether this matcher matches `credential`. Token hashes are compared in constant
    /// time.
    ///
    /// A user's name that is not in `accounts` yet is compared as text, and such a group matches
    /// nobody. Only the users who were connected before a reload are judged so, and they are judged
    /// again when the look-ups end.
    pub(crate) fn judge(&self, credential: &Credential, accounts: &AccountDirectory) -> Judgement {
        let doubt =
            |why: &str| Judgement::CannotBeJudged(format!("An entry of the team file {why}."));
        let matches = match (self, credential) {
            (Self::User(name), Credential::User(account)) => match accounts.users.get(name) {
                Some(Ok(wanted)) => wanted.as_ref().is_some_and(|user| user.uid == account.uid),
                Some(Err(_)) => return doubt("names a user who could not be looked up"),
                None => *name == account.name,
            },
            (Self::Group(name), Credential::User(account)) => match accounts.groups.get(name) {
                Some(Ok(Some(wanted))) => account.group_ids.contains(&wanted.gid),
                Some(_) => return doubt("names a group that was not found"),
                None => false,
            },
            (Self::Token { hash, .. }, Credential::PlainToken(shown)) => hash.ct_eq(shown).into(),
            (Self::Claims(wanted), Credential::SignedToken(token)) => {
                return claims::judge_claims(&token.claims, wanted);
            }
            (Self::Malformed { may_mean_user: true, .. }, Credential::User(_))
            | (Self::Malformed { may_mean_signed_token: true, .. }, Credential::SignedToken(_))
            | (Self::Malformed { may_mean_plain_token: true, .. }, Credential::PlainToken(_)) => {
                return doubt("has a mistake");
            }
            _ => false,
        };
        if matches { Judgement::Matches } else { Judgement::DoesNotMatch }
    }
}

impl Grant {
    /// Reads what a `[[callers]]` entry gives.
    fn from_section(section: &CallerSection, roles: &LoadedRoles) -> Result<Self, String> {
        let has_variables = !section.set.is_empty() || !section.set_from_claims.is_empty();
        match (&section.role, section.deny) {
            (None, true) if !has_variables => Ok(Self::Deny),
            (Some(name), false) => match roles.get(name) {
                Some(Some(role)) => {
                    let variable_sources = find_variable_sources(section, role)?;
                    Ok(Self::Role { role: Rc::clone(role), variable_sources })
                }
                Some(None) => Ok(Self::Broken),
                None => Err(format!("there is no [roles.{name}].")),
            },
            _ => Err("give either a role with its variables, or deny = true.".into()),
        }
    }
}

/// Each role of the team file by its name, or `None` for a role whose policy does not load.
pub type LoadedRoles = BTreeMap<String, Option<Rc<TeamRole>>>;

/// Returns the start of the UTC day that an entry's `expires` gives.
fn parse_expiry(section: &CallerSection) -> Result<Option<SystemTime>, String> {
    let Some(written) = &section.expires else { return Ok(None) };
    let date = match written {
        toml::Value::Datetime(date) => date.to_string(),
        toml::Value::String(text) => text.clone(),
        _ => String::new(),
    };
    let midnight = humantime::parse_rfc3339(&format!("{date}T00:00:00Z"));
    midnight.map(Some).map_err(|_| "write expires as a date, such as 2027-06-30.".into())
}

impl CallerEntry {
    /// Checks a `[[callers]]` entry as it is written. An entry with a mistake admits nobody, and the
    /// mistake is added to `mistakes`.
    pub(crate) fn from_section(
        section: &CallerSection,
        roles: &LoadedRoles,
        mistakes: &mut Vec<String>,
    ) -> Self {
        let matcher = CredentialMatcher::from_section(section).unwrap_or_else(|mistake| {
            mistakes.push(mistake);
            CredentialMatcher::malformed(section)
        });
        match (Grant::from_section(section, roles), parse_expiry(section)) {
            (Ok(grant), Ok(expires_at)) => Self { matcher, grant, expires_at },
            (Err(mistake), _) | (_, Err(mistake)) => {
                mistakes.push(mistake);
                let grant = if section.deny { Grant::Deny } else { Grant::Broken };
                Self { matcher, grant, expires_at: None }
            }
        }
    }

    /// Judges whether this entry applies to the holder of `credential`. A denial of a user who is
    /// not found may have been meant for anyone, so it cannot be judged. Nor can a denial of a group
    /// that has not been looked up yet, or a slow directory would hold up the revocation.
    pub(crate) fn judge(&self, credential: &Credential, accounts: &AccountDirectory) -> Judgement {
        if let (Grant::Deny, CredentialMatcher::User(name), Credential::User(_)) =
            (&self.grant, &self.matcher, credential)
            && accounts.users.get(name) == Some(&Ok(None))
        {
            let doubt = "An entry of the team file denies a user who was not found.";
            return Judgement::CannotBeJudged(doubt.into());
        }
        if let (Grant::Deny, CredentialMatcher::Group(name), Credential::User(_)) =
            (&self.grant, &self.matcher, credential)
            && !accounts.groups.contains_key(name)
        {
            let doubt = "An entry of the team file denies a group that has not been looked up yet.";
            return Judgement::CannotBeJudged(doubt.into());
        }
        self.matcher.judge(credential, accounts)
    }

    /// Returns whether the day of the entry's `expires` has begun.
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= SystemTime::now())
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
        let granted = match &self.grant {
            Grant::Deny => Err(CallerRefusal::forbidden("The team file denies this caller.")),
            _ if self.has_expired() => {
                Err(CallerRefusal::forbidden("The caller's entry in the team file has expired."))
            }
            Grant::Broken => {
                Err(CallerRefusal::unavailable("The caller's entry or role has a mistake."))
            }
            Grant::Role { role, variable_sources } => Ok((role, variable_sources)),
        };
        let (role, variable_sources) =
            granted.map_err(|refusal| refusal.with_caller_name(&caller_name))?;
        let mut variables = VariableValues::new();
        for (name, source) in variable_sources {
            let value = match source {
                VariableSource::Fixed(value) => value.clone(),
                VariableSource::Claim(claim) => {
                    Self::variable_from_claim(role, name, claim, credential).map_err(|reason| {
                        CallerRefusal::forbidden(reason).with_caller_name(&caller_name)
                    })?
                }
            };
            variables.insert(name.clone(), value);
        }
        let token_label = match credential {
            Credential::SignedToken(token) => Some(token.label.clone()),
            Credential::User(_) | Credential::PlainToken(_) => None,
        };
        Ok(Admission { caller_name, role: Rc::clone(role), variables, token_label })
    }

    /// Reads a variable's value from a claim of a signed token. The claim must have the type that
    /// the policy gives the variable, and a value that the role allows.
    fn variable_from_claim(
        role: &TeamRole,
        variable_name: &str,
        claim_name: &str,
        credential: &Credential,
    ) -> Result<ParameterValue, String> {
        let Credential::SignedToken(token) = credential else {
            return Err("The credential has no claims.".into());
        };
        let kind = role.declared_variables[variable_name].kind;
        let claim = claims::find_claim(&token.claims, claim_name)?;
        let value = claims::spellings_of_single_value(claim.unwrap_or(&Value::Null))
            .iter()
            .find_map(|spelling| variables::parameter_value_from_json(kind, spelling))
            .ok_or(format!("The token's claim {claim_name} is missing or of the wrong type."))?;
        role.check_value(variable_name, &value)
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
