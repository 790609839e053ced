//! Reads a list from `policy/syscalls/`, whose README gives the format.

use std::{fmt, str::FromStr};

pub const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: &'static str,
    pub number: i64,
    /// All must hold.
    pub conditions: Vec<Condition>,
    pub reason: &'static str,
}

/// `argument & mask == value`, on the low 32 bits, which are all that the kernel reads of an `int`.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub text: &'static str,
    pub argument: u8,
    pub mask: u32,
    pub value: u32,
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name)?;
        self.conditions.iter().try_for_each(|condition| write!(out, " {}", condition.text))
    }
}

/// The rules of `list` that apply on `architecture`.
pub fn parse(list: &'static str, architecture: &str) -> Result<Vec<Rule>, String> {
    let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines
        .filter_map(|line| {
            parse_line(line, architecture).map_err(|why| format!("{why}: {line}")).transpose()
        })
        .collect()
}

/// Shows a system call's number by its name, without allocating.
pub struct Named(pub i32);

impl fmt::Display for Named {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match syscalls::Sysno::new(self.0 as usize) {
            Some(call) => write!(out, "the system call {}", call.name()),
            None => write!(out, "system call {}", self.0),
        }
    }
}

fn parse_line(line: &'static str, architecture: &str) -> Result<Option<Rule>, &'static str> {
    let (rule, reason) = line.split_once(" # ").ok_or("a rule needs a reason")?;
    let mut words = rule.split_whitespace();
    let call = words.next().ok_or("a rule needs a system call")?;
    let (name, only_on) = call.split_once('@').unwrap_or((call, architecture));
    if !ARCHITECTURES.contains(&only_on) {
        return Err("unknown architecture");
    }
    if only_on != architecture {
        return Ok(None);
    }
    let number = match architecture {
        "x86_64" => syscalls::x86_64::Sysno::from_str(name).map(|call| call.id()),
        _ => syscalls::aarch64::Sysno::from_str(name).map(|call| call.id()),
    };
    let number = number.map_err(|()| "unknown system call")?.into();
    let conditions =
        words.map(parse_condition).collect::<Option<_>>().ok_or("malformed condition")?;
    Ok(Some(Rule { name, number, conditions, reason }))
}

fn parse_condition(text: &'static str) -> Option<Condition> {
    let (subject, value) = text.strip_prefix("arg")?.split_once('=')?;
    let (argument, mask) = match subject.split_once('&') {
        Some((argument, mask)) => (argument, bits(mask)?),
        None => (subject, u32::MAX),
    };
    let argument = argument.parse().ok().filter(|&index| index < 6)?;
    Some(Condition { text, argument, mask, value: bits(value)? })
}

fn bits(text: &str) -> Option<u32> {
    let (text, invert) = text.strip_prefix('~').map_or((text, 0), |rest| (rest, u32::MAX));
    let all = text
        .split('|')
        .try_fold(0, |all, name| Some(all | name.parse().ok().or_else(|| constant(name))?))?;
    Some(all ^ invert)
}

fn constant(name: &str) -> Option<u32> {
    macro_rules! from_libc {
        ($($known:ident)*) => { match name { $(stringify!($known) => Some(libc::$known as u32),)* _ => None } };
    }
    from_libc! {
        AF_UNIX SOCK_SEQPACKET MSG_NOSIGNAL SHUT_WR SIGKILL SIGTERM SIGCHLD CLONE_CHILD_CLEARTID CLONE_CHILD_SETTID
        F_ADD_SEALS MFD_ALLOW_SEALING F_GETFD F_SETFL F_OFD_GETLK F_OFD_SETLK O_NONBLOCK O_NOFOLLOW O_RDONLY
        PROT_READ PROT_WRITE MAP_SHARED MAP_PRIVATE MAP_ANONYMOUS MREMAP_MAYMOVE MAP_HUGETLB MADV_DONTNEED MADV_HUGEPAGE
        FUTEX_WAKE FUTEX_PRIVATE_FLAG ITIMER_REAL ITIMER_PROF
        PR_SET_DUMPABLE PR_SET_NAME PR_SET_NO_NEW_PRIVS PR_SET_PDEATHSIG SECCOMP_SET_MODE_FILTER
    }
}

#[cfg(test)]
mod tests;
