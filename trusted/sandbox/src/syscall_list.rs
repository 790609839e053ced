//! Parses a list of allowed system calls from `policy/syscalls/`, whose README gives the format.
//!
//! For example, the line `kill arg1=SIGKILL # ending a worker` allows `kill` if its second argument
//! is `SIGKILL`, and gives the reason for that.

use std::{fmt, str::FromStr};

/// The processor architectures that a line of a system call list may name.
pub const SUPPORTED_ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

/// The most arguments that a Linux system call can have.
const MAX_SYSCALL_ARGUMENTS: u8 = 6;

/// One line of a system call list, which allows one system call if its arguments meet conditions.
#[derive(Clone, Debug, PartialEq)]
pub struct SyscallRule {
    /// The name of the allowed system call, such as `openat`.
    pub name: &'static str,
    /// The number of the allowed system call, on the architecture that the list was parsed for.
    pub number: i64,
    /// The conditions on the system call's arguments, all of which must hold.
    pub conditions: Vec<SyscallArgumentCondition>,
    /// Why the process needs the system call, as the list's line says after `#`.
    pub reason: &'static str,
}

/// A condition on one argument of a system call: `argument & mask == value`. Only the argument's
/// low 32 bits are compared, which are all that the kernel reads of an `int`.
#[derive(Clone, Debug, PartialEq)]
pub struct SyscallArgumentCondition {
    /// The condition as the system call list writes it, such as `arg1=SIGKILL`.
    pub text: &'static str,
    /// Which of the system call's arguments is tested, counted from 0.
    pub argument: u8,
    /// The bits of the system call's argument that are compared.
    pub mask: u32,
    /// The value that the compared bits of the system call's argument must have.
    pub value: u32,
}

impl fmt::Display for SyscallRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name)?;
        for condition in &self.conditions {
            write!(out, " {}", condition.text)?;
        }
        Ok(())
    }
}

/// Parses the text of a system call list, and returns the rules that apply on `architecture`.
pub fn parse_syscall_list(
    list: &'static str,
    architecture: &str,
) -> Result<Vec<SyscallRule>, String> {
    let mut rules = Vec::new();
    for line in list.lines() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match parse_rule_line(line, architecture) {
            Ok(Some(rule)) => rules.push(rule),
            Ok(None) => {}
            Err(mistake) => return Err(format!("{mistake}: {line}")),
        }
    }
    Ok(rules)
}

/// A system call's number, which is displayed as the call's name. Displaying it allocates nothing,
/// so a signal handler may do that.
pub struct SyscallName(pub i32);

impl fmt::Display for SyscallName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self(number) = *self;
        match syscalls::Sysno::new(number as usize) {
            Some(call) => write!(out, "the system call {}", call.name()),
            None => write!(out, "system call {number}"),
        }
    }
}

/// Parses one line of a system call list. Returns `None` if the line is for another architecture.
fn parse_rule_line(
    line: &'static str,
    architecture: &str,
) -> Result<Option<SyscallRule>, &'static str> {
    let (rule, reason) = line.split_once(" # ").ok_or("a rule needs a reason")?;
    let mut words = rule.split_whitespace();
    let call = words.next().ok_or("a rule needs a system call")?;
    let (name, rule_architecture) = call.split_once('@').unwrap_or((call, architecture));
    if !SUPPORTED_ARCHITECTURES.contains(&rule_architecture) {
        return Err("unknown architecture");
    }
    if rule_architecture != architecture {
        return Ok(None);
    }
    let number = syscall_number(name, architecture).ok_or("unknown system call")?;
    let mut conditions = Vec::new();
    for word in words {
        conditions.push(parse_argument_condition(word).ok_or("malformed condition")?);
    }
    Ok(Some(SyscallRule { name, number, conditions, reason }))
}

/// The number of the system call `name` on `architecture`, or `None` if there is no such call.
fn syscall_number(name: &str, architecture: &str) -> Option<i64> {
    let number = match architecture {
        "x86_64" => syscalls::x86_64::Sysno::from_str(name).ok()?.id(),
        _ => syscalls::aarch64::Sysno::from_str(name).ok()?.id(),
    };
    Some(number.into())
}

/// Parses a condition of the form `argN=VALUE` or `argN&MASK=VALUE`. Returns `None` if the
/// condition is malformed.
fn parse_argument_condition(text: &'static str) -> Option<SyscallArgumentCondition> {
    let (left_side, value) = text.strip_prefix("arg")?.split_once('=')?;
    let (argument, mask) = match left_side.split_once('&') {
        Some((argument, mask)) => (argument, parse_flag_bits(mask)?),
        None => (left_side, u32::MAX),
    };
    let argument: u8 = argument.parse().ok()?;
    if argument >= MAX_SYSCALL_ARGUMENTS {
        return None;
    }
    Some(SyscallArgumentCondition { text, argument, mask, value: parse_flag_bits(value)? })
}

/// Parses numbers and constants' names that are joined by `|`, such as `PROT_READ|PROT_WRITE`. A
/// leading `~` inverts the whole result. Returns `None` if a name is unknown.
fn parse_flag_bits(text: &str) -> Option<u32> {
    let (flags, is_inverted) = match text.strip_prefix('~') {
        Some(flags) => (flags, true),
        None => (text, false),
    };
    let mut bits = 0;
    for flag in flags.split('|') {
        bits |= match flag.parse::<u32>() {
            Ok(number) => number,
            Err(_) => libc_constant_by_name(flag)?,
        };
    }
    Some(if is_inverted { !bits } else { bits })
}

/// The value of the C library's constant `name`, if a system call list may use that constant.
fn libc_constant_by_name(name: &str) -> Option<u32> {
    /// Expands to a `match` that maps the name of each listed constant to its value in libc.
    macro_rules! match_libc_constants {
        ($($known:ident)*) => {
            match name {
                $(stringify!($known) => Some(libc::$known as u32),)*
                _ => None,
            }
        };
    }
    match_libc_constants! {
        AF_UNIX SOCK_SEQPACKET MSG_NOSIGNAL SHUT_WR
        SIGKILL SIGTERM SIGCHLD CLONE_CHILD_CLEARTID CLONE_CHILD_SETTID
        F_ADD_SEALS MFD_ALLOW_SEALING F_GETFD F_SETFL F_OFD_GETLK F_OFD_SETLK
        O_NONBLOCK O_WRONLY O_CREAT O_EXCL S_IRUSR S_IWUSR O_NOFOLLOW O_RDONLY
        PROT_READ PROT_WRITE MAP_SHARED MAP_PRIVATE MAP_ANONYMOUS MREMAP_MAYMOVE MAP_HUGETLB
        MADV_DONTNEED MADV_HUGEPAGE
        FUTEX_WAKE FUTEX_PRIVATE_FLAG ITIMER_REAL ITIMER_PROF
        PR_SET_DUMPABLE PR_SET_NAME PR_SET_NO_NEW_PRIVS PR_SET_PDEATHSIG SECCOMP_SET_MODE_FILTER
    }
}

#[cfg(test)]
mod tests;
