//! Reads a policy file over the defaults, and says where in it a mistake is.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use serde_path_to_error::Segment;
use sha2::{Digest, Sha256};
use shop_sql_lexer::names::suggestion;
use shop_sql_wire::{call::Problem, policy::Policy};
use toml::de::{DeTable, DeValue, Deserializer};

use super::{paths, validation};

const DEFAULT: &str = include_str!("../../policy/default.toml");
const MAX_BYTES: u64 = 4 << 20;
const VERSION: &str = "1";

pub struct PolicyFile {
    /// None for the built-in policy.
    pub path: Option<PathBuf>,
    text: String,
}

impl PolicyFile {
    pub fn read(path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path else { return Ok(Self { path: None, text: DEFAULT.into() }) };
        let path = paths::absolute(path, None)?;
        let cannot = |cause: String| format!("cannot read the policy {}: {cause}", path.display());
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| cannot(cause.to_string()))? as u64 > MAX_BYTES {
            return Err(cannot(format!("it is longer than the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let text = String::from_utf8(bytes).map_err(|cause| cannot(format!("{cause}. Save it as UTF-8.")))?;
        Ok(Self { path: Some(path), text })
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or("the built-in policy".into(), |path| path.display().to_string())
    }

    pub fn folder(&self) -> Option<&Path> {
        self.path.as_deref().and_then(Path::parent)
    }

    /// Of the bytes as saved, so that `sha256sum` agrees.
    pub fn sha256(&self) -> String {
        Sha256::digest(&self.text).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn parse(&self) -> Result<Policy, String> {
        // TOML keeps a CRLF inside a multi-line string, which would change a mask or a query.
        let text = self.text.replace("\r\n", "\n");
        let own = DeTable::parse(&text).map_err(|error| {
            let line = line_at(&text, error.span().map_or(0, |span| span.start));
            let content = text.lines().nth(line - 1).unwrap_or_default().trim();
            format!("{}:{line}: {}, in: {content:.200}", self.name(), error.message())
        })?;
        // First, since a later version's keys would otherwise be reported as typos.
        let version = own.get_ref().get("version").map(|version| version.get_ref().as_integer());
        if version.flatten().is_none_or(|version| version.as_str() != VERSION) {
            let message = format!(
                "the file must start with `version = {VERSION}`, the format that this release reads."
            );
            return Err(self.describe(&[Problem::new(&["version"], message)]));
        }
        if let Some(key) = list_in_place_of_table(own.get_ref(), &[]) {
            return Err(self.describe(&[Problem::new(&key, "expected a table of keys, not a list.")]));
        }
        let mut merged = DeTable::parse(DEFAULT).expect("tests parse the default policy");
        overlay(merged.get_mut(), own.into_inner());
        let policy = serde_path_to_error::deserialize(Deserializer::from(merged))
            .map_err(|error| self.describe(&[type_problem(&error)]))?;
        match &validation::problems(&policy)[..] {
            [] => Ok(policy),
            problems => Err(self.describe(problems)),
        }
    }

    /// A line for each problem: `file:line: key: message`.
    pub fn describe(&self, problems: &[Problem]) -> String {
        let table = DeTable::parse(&self.text).map(|table| table.into_inner()).unwrap_or_default();
        let lines = problems.iter().map(|Problem { key, message }| {
            let line = line_at(&self.text, offset_of(&table, key).unwrap_or(0));
            let is_bare = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            let key = key
                .iter()
                .map(|part| if is_bare(part) { part.clone() } else { format!("{part:?}") })
                .collect::<Vec<_>>()
                .join(".");
            format!("{}:{line}: {key}: {message}", self.name())
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// Serde would fill a table's keys from a list by position, so `tables.t = ["ssn"]` would hide nothing.
fn list_in_place_of_table<'a>(table: &'a DeTable, outer: &[&'a str]) -> Option<Vec<&'a str>> {
    table.iter().find_map(|(name, value)| {
        let key = [outer, &[name.get_ref().as_ref()]].concat();
        match (value.get_ref(), &key[..]) {
            (DeValue::Array(_), [_] | ["tables" | "queries", _] | ["queries", _, "params", _]) => Some(key),
            (DeValue::Table(inner), _) => list_in_place_of_table(inner, &key),
            _ => None,
        }
    })
}

fn overlay<'a>(base: &mut DeTable<'a>, own: DeTable<'a>) {
    for (key, value) in own {
        let span = value.span();
        match (base.get_mut(key.get_ref().as_ref()).map(|default| default.get_mut()), value.into_inner()) {
            (Some(DeValue::Table(defaults)), DeValue::Table(section)) => overlay(defaults, section),
            (_, value) => drop(base.insert(key, toml::Spanned::new(span, value))),
        }
    }
}

fn type_problem(error: &serde_path_to_error::Error<toml::de::Error>) -> Problem {
    let key = error.path().iter().filter_map(|segment| match segment {
        Segment::Map { key } => Some(key.clone()),
        _ => None,
    });
    let message = error.inner().message();
    // As in: unknown field `max_row`, expected one of `default_rows`, `max_rows`
    let mut quoted = message.split('`').skip(1).step_by(2);
    let near =
        quoted.next().filter(|_| message.starts_with("unknown")).map(|wanted| suggestion(wanted, quoted));
    let message =
        [("field", "key"), ("variant", "value")].iter().fold(message.to_owned(), |text, (serdes, plain)| {
            text.replacen(&format!(" {serdes} `"), &format!(" {plain} `"), 1)
        });
    let message =
        [("usize", "a whole number"), ("u64", "a whole number"), ("a sequence", "a list in [brackets]")]
            .iter()
            .fold(message, |text, (serdes, plain)| {
                text.replace(&format!("expected {serdes}"), &format!("expected {plain}"))
            });
    Problem { key: key.collect(), message: format!("{message}.{}", near.unwrap_or_default()) }
}

/// Where the file states `key`, or as much of it as the file has.
fn offset_of(table: &DeTable, key: &[String]) -> Option<usize> {
    let (first, rest) = key.split_first()?;
    let (found, value) = table.get_key_value(first.as_str())?;
    value.get_ref().as_table().and_then(|inner| offset_of(inner, rest)).or(Some(found.span().start))
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests;
