//! A team file with everything that it names, loaded and checked.

use std::{
    collections::{BTreeMap, HashSet},
    net::SocketAddr,
    path::{Path, PathBuf},
    rc::Rc,
};

use sha2::{Digest, Sha256};
use shop_sql_supervisor::{absolute, identities, open_key};

use crate::{
    callers::{Admission, Credential, Entry, Matcher},
    child::Child,
    exposure::{can_read, can_take_over, can_write, is_out_of_sight},
    file::{Audit, Limits, TeamFile, read_text},
    messages::{Door, Grounds, Issuer, Orders, Refusal},
    role::{Role, Stamp, stamp},
};

pub struct Team {
    pub path: PathBuf,
    pub sha256: String,
    pub socket: Option<PathBuf>,
    pub http: Option<(SocketAddr, Door)>,
    pub issuer: Option<Issuer>,
    pub audit: Audit,
    pub(crate) audit_key_stamp: Option<Stamp>,
    pub(crate) limits: Limits,
    pub roles: BTreeMap<String, Rc<Role>>,
    pub callers: Vec<Entry>,
}

impl Team {
    /// What is the same as in `earlier` is not tried out again, so that one role's broken database cannot hold up a revocation.
    pub fn load(path: &Path, earlier: Option<&Self>) -> Result<Self, String> {
        let path = absolute(path, None)?;
        let text = read_text(&path)?;
        Self::from_text(&path, &text, earlier)
            .map_err(|cause| format!("{}: {cause}", path.display()))
    }

    fn from_text(path: &Path, text: &str, earlier: Option<&Self>) -> Result<Self, String> {
        path.to_str().ok_or("its path must be UTF-8.")?;
        let file = TeamFile::parse(text)?;
        let http = file.http()?;
        let resolved = |own: &Path| absolute(own, path.parent());
        let if_given = |own: &Option<PathBuf>| own.as_deref().map(resolved).transpose();
        let audit =
            Audit { path: if_given(&file.audit.path)?, key_file: if_given(&file.audit.key_file)? };
        audit.key_file.as_deref().map(open_key).transpose()?;
        let mut roles = BTreeMap::new();
        for (name, keys) in &file.roles {
            let load = || {
                let role = Rc::new(Role::load(name, resolved(&keys.policy)?, &audit)?);
                match earlier.and_then(|team| team.roles.get(name)).filter(|known| **known == role)
                {
                    Some(known) => Ok(Rc::clone(known)),
                    None => role.try_out().map(|()| role),
                }
            };
            roles.insert(
                name.clone(),
                load().map_err(|cause: String| format!("roles.{name}: {cause}"))?,
            );
        }
        let mut issuer = None;
        if let (Some(oauth), Some((_, door))) = (file.oauth, &http) {
            let jwks_file = resolved(&oauth.jwks_file)?;
            let own = Issuer {
                name: oauth.issuer,
                audience: oauth.audience.unwrap_or(door.url.clone()),
                jwks: read_text(&jwks_file)?,
                jwks_file,
            };
            if !Child::succeeds(&Orders::Checker(own.clone()), false) {
                return Err("oauth.jwks_file: it cannot be used, for the reason above.".into());
            }
            issuer = Some(own);
        }
        let mut team = Self {
            path: path.into(),
            sha256: Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect(),
            socket: if_given(&file.listen.socket)?,
            audit_key_stamp: audit.key_file.as_deref().and_then(stamp),
            limits: file.limits,
            callers: Vec::new(),
            http,
            issuer,
            audit,
            roles,
        };
        let mut hashes = HashSet::new();
        for (number, keys) in (1..).zip(file.callers) {
            let entry = Entry::new(keys, &team.roles).and_then(|entry| match &entry.matcher {
                Matcher::User(_) | Matcher::Group(_) if team.socket.is_none() => {
                    Err("it needs listen.socket.".into())
                }
                Matcher::Token { .. } if team.http.is_none() => Err("it needs listen.http.".into()),
                Matcher::Token { hash, .. } if !hashes.insert(*hash) => {
                    Err("an earlier caller has this token.".into())
                }
                Matcher::Claims(_) if team.issuer.is_none() => Err("it needs [oauth].".into()),
                _ => Ok(entry),
            });
            team.callers.push(entry.map_err(|cause| format!("caller {number}: {cause}"))?);
        }
        team.refuse_one_file_for_two_jobs().map(|()| team)
    }

    /// The files that say who gets what.
    fn rule_files(&self) -> impl Iterator<Item = &PathBuf> {
        let policies = self.roles.values().flat_map(|role| &role.policy.path);
        policies.chain([&self.path]).chain(self.issuer.iter().map(|issuer| &issuer.jwks_file))
    }

    fn private_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.roles.values().flat_map(|role| &role.private_files)
    }

    fn refuse_one_file_for_two_jobs(&self) -> Result<(), String> {
        // Every front can write to stderr.
        let stderr = PathBuf::from("/dev/stderr");
        let others =
            self.rule_files().chain(self.private_files()).chain(&self.socket).chain([&stderr]);
        let mut taken: HashSet<_> = others.flat_map(|path| identities(path)).collect();
        let mut own = self.audit.path.iter().chain(&self.audit.key_file);
        match own.find(|path| !identities(path).into_iter().all(|identity| taken.insert(identity)))
        {
            Some(path) => Err(format!(
                "audit: {} has another job, or is stderr. Choose a file of its own.",
                path.display()
            )),
            None => Ok(()),
        }
    }

    /// A sentence for each way in which a Unix caller could get round their role.
    pub fn exposures(&self) -> Result<Vec<String>, String> {
        let mut all = Vec::new();
        for entry in &self.callers {
            let accounts = match &entry.matcher {
                Matcher::User(account) => vec![account.clone()],
                Matcher::Group(group) => group.members()?,
                Matcher::Token { .. } | Matcher::Claims(_) => continue,
            };
            for who in &accounts {
                let secret = || self.private_files().chain(&self.audit.key_file);
                let fixed = || self.rule_files().chain(&self.audit.path).chain(secret());
                let read =
                    secret().filter(|path| can_read(who, path)).map(|path| ("could read", path));
                let socket = self.socket.iter().filter(|path| can_take_over(who, path));
                let written = fixed().filter(|path| can_write(who, path)).chain(socket);
                let written = written.map(|path| ("could write or replace", path));
                let unknown = fixed().filter(|path| is_out_of_sight(path));
                let unknown = unknown
                    .map(|path| ("may have a way to a file that this user cannot examine:", path));
                let ways = read.chain(written).chain(unknown);
                all.extend(
                    ways.map(|(words, path)| format!("{} {words} {}.", who.name, path.display())),
                );
            }
        }
        all.sort();
        all.dedup();
        Ok(all)
    }

    /// By the first entry that matches.
    pub(crate) fn admit(&self, credential: &Credential) -> Result<Admission, Refusal> {
        self.callers.iter().find_map(|entry| entry.admit(credential)).unwrap_or_else(|| {
            Err(match credential.name() {
                Some(name) => {
                    Refusal::new(Grounds::Forbidden, "No caller in the team file matches.")
                        .of(&name)
                }
                None => Refusal::new(Grounds::Unknown, "The token is not known."),
            })
        })
    }

    pub(crate) fn needs_landlock(&self) -> bool {
        self.roles.values().any(|role| role.needs_landlock)
    }
}
