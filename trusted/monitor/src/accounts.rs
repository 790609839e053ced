//! Unix users and groups. `getent` and `id` are asked, since a static binary cannot load the modules for LDAP and the like.

use std::process::{Command, Stdio};

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub gid: u32,
    listed: Vec<String>,
}

/// Empty if there is no such entry.
fn output(program: &str, words: &[&str]) -> Result<String, String> {
    let ran = Command::new(program).args(words).stdin(Stdio::null()).output();
    let ran = ran
        .map_err(|cause| format!("cannot run {program}, which names users and groups: {cause}"))?;
    Ok(String::from_utf8_lossy(&ran.stdout).trim_end().into())
}

impl Account {
    /// By name or by number.
    pub fn find(user: &str) -> Result<Option<Self>, String> {
        let line = output("getent", &["passwd", "--", user])?;
        let [name, _, uid, ..] = line.split(':').collect::<Vec<_>>()[..] else { return Ok(None) };
        let groups = output("id", &["-G", "--", name])?.split(' ').flat_map(str::parse).collect();
        Ok(uid.parse().ok().map(|uid| Self { name: name.into(), uid, groups }))
    }
}

impl Group {
    pub fn find(group: &str) -> Result<Option<Self>, String> {
        let line = output("getent", &["group", "--", group])?;
        let [name, _, gid, listed] = line.split(':').collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let listed = listed.split_terminator(',').map(String::from).collect();
        Ok(gid.parse().ok().map(|gid| Self { name: name.into(), gid, listed }))
    }

    /// Those that the system will list, and one that stands for any other.
    pub fn members(&self) -> Result<Vec<Account>, String> {
        let (everyone, gid) = (output("getent", &["passwd"])?, self.gid.to_string());
        let by_birth = everyone.lines().filter(|line| line.split(':').nth(3) == Some(&gid));
        let names = by_birth
            .filter_map(|line| line.split(':').next())
            .chain(self.listed.iter().map(String::as_str));
        let any = Account {
            name: format!("any member of {}", self.name),
            uid: u32::MAX,
            groups: vec![self.gid],
        };
        names.filter_map(|name| Account::find(name).transpose()).chain([Ok(any)]).collect()
    }
}
