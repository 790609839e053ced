//! Paths of databases that hold variables, such as `data/{tenant}.db`, which give each tenant a file.
//!
//! A **template** is such a path. A **part** is one name between its slashes. Only the name of a
//! declared variable counts between braces, and any other brace is an ordinary character.
//!
//! Different values always give different paths, all below the template's **fixed folder**. That is
//! because a part holds one variable at most, a value holds no `/`, `.` or capital, and no `..`
//! follows a variable.

use std::path::{Path, PathBuf};

use shop_sql_ipc::{argument::ParameterValue, supervision::DatabaseFileKind};

use crate::{settings::Policy, variables::VariableValues};

/// The longest name that a value may give a part. It leaves room for `-journal` within 255 bytes.
const MAX_PART_BYTES: usize = 247;

/// Whether `path` holds `{variable}`, so that each value of the variable has a file of its own.
pub fn path_holds_variable(path: &Path, variable: &str) -> bool {
    path.to_string_lossy().contains(&format!("{{{variable}}}"))
}

/// The names of the policy's variables that `path` holds.
pub fn variables_in_path<'a>(policy: &'a Policy, path: &Path) -> Vec<&'a str> {
    let declared = policy.variables.keys().map(String::as_str);
    declared.filter(|variable| path_holds_variable(path, variable)).collect()
}

/// Lists the path of each database that the policy names, after the key that states it.
pub fn database_paths(policy: &Policy) -> Vec<(Vec<&str>, &Path)> {
    let mut paths = Vec::new();
    if let Some(path) = &policy.database.path {
        paths.push((vec!["database", "path"], path.as_path()));
    }
    for (name, database) in &policy.databases {
        paths.push((vec!["databases", name, "path"], database.path.as_path()));
    }
    paths
}

/// A database's path that holds at least one variable.
#[derive(Clone, PartialEq)]
pub struct PathTemplate {
    /// The folder that the parts before the first variable name.
    pub fixed_folder: PathBuf,
    /// The part with the first variable, and all parts after it.
    pub parts: Vec<TemplatePart>,
}

/// One name in a template. In `shop-{tenant}.db`, `shop-` is before the variable and `.db` after it.
#[derive(Clone, PartialEq)]
pub struct TemplatePart {
    before: String,
    /// The variable's name. If there is none, `before` is the whole part.
    variable: Option<String>,
    after: String,
}

impl PathTemplate {
    /// Parses a database's path, as the policy states it. Returns `None` if it holds no variable.
    pub fn parse(policy: &Policy, path: &Path) -> Result<Option<Self>, &'static str> {
        let mut template = Self { fixed_folder: PathBuf::new(), parts: Vec::new() };
        for name in path {
            let part = TemplatePart::parse(policy, &name.to_string_lossy())?;
            if part.variable.is_none() && template.parts.is_empty() {
                template.fixed_folder.push(name);
            } else if name == ".." {
                return Err("has `..` after a variable, so all values could lead to one file.");
            } else {
                template.parts.push(part);
            }
        }
        Ok(if template.parts.is_empty() { None } else { Some(template) })
    }

    /// The names of the template's variables.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| part.variable.as_deref())
    }

    /// Fails if the template holds `variable`, and `value` may not stand in its place. The error is
    /// a clause that follows the value's name.
    pub fn check_value(&self, variable: &str, value: &ParameterValue) -> Result<(), &'static str> {
        for part in self.parts.iter().filter(|part| part.variable.as_deref() == Some(variable)) {
            part.fill(value)?;
        }
        Ok(())
    }

    /// Returns the path below the fixed folder that the values give.
    pub fn fill(&self, values: &VariableValues) -> Result<PathBuf, String> {
        let mut path = PathBuf::new();
        for part in &self.parts {
            let Some(variable) = &part.variable else {
                path.push(&part.before);
                continue;
            };
            let value = values.get(variable).unwrap_or(&ParameterValue::Null);
            let name = part.fill(value);
            path.push(name.map_err(|mistake| format!("the value of {variable} {mistake}"))?);
        }
        Ok(path)
    }

    /// Whether some values put the template's file under `folder`, which is below the fixed folder.
    pub fn can_lead_through(&self, folder: &Path) -> bool {
        (1..self.parts.len()).any(|depth| {
            let parts = self.parts[..depth].to_vec();
            Self { fixed_folder: self.fixed_folder.clone(), parts }.can_name(folder)
        })
    }

    /// Whether some values make `path` the template's file, or a side file of that.
    pub fn can_name(&self, path: &Path) -> bool {
        let Ok(below_folder) = path.strip_prefix(&self.fixed_folder) else { return false };
        let below_folder = below_folder.to_string_lossy();
        let main_file = without_side_file_suffix(&below_folder).unwrap_or(&below_folder);
        let names: Vec<&str> = main_file.split('/').collect();
        names.len() == self.parts.len()
            && self.parts.iter().zip(names).all(|(part, name)| part.can_be(name))
    }

    /// How many bytes of the template's paths come from no variable.
    pub fn fixed_bytes(&self) -> usize {
        let in_parts = self.parts.iter().map(|part| 1 + part.before.len() + part.after.len());
        self.fixed_folder.as_os_str().len() + in_parts.sum::<usize>()
    }
}

impl TemplatePart {
    /// Splits one name of a path at its variable. Fails if it holds several.
    fn parse(policy: &Policy, name: &str) -> Result<Self, &'static str> {
        let mut part = Self { before: name.into(), variable: None, after: String::new() };
        for variable in policy.variables.keys() {
            let pieces: Vec<&str> = name.split(&format!("{{{variable}}}")).collect();
            match pieces[..] {
                [_] => {}
                [before, after] if part.variable.is_none() => {
                    let variable = Some(variable.clone());
                    part = Self { before: before.into(), variable, after: after.into() };
                }
                _ => {
                    return Err("has two variables in one name, so different values could lead \
                                to one file. Put a / between them.");
                }
            }
        }
        Ok(part)
    }

    /// Returns the name that this part has with `value` in place of its variable.
    fn fill(&self, value: &ParameterValue) -> Result<String, &'static str> {
        let text = match value {
            ParameterValue::String(text) => text.clone(),
            ParameterValue::Integer(integer) => integer.to_string(),
            ParameterValue::Boolean(truth) => truth.to_string(),
            ParameterValue::Number(_) | ParameterValue::Null => String::new(),
        };
        if !is_plain_value(&text) {
            return Err("goes into a database's path, so it must consist of small ASCII letters, \
                        digits, _ and -.");
        }
        let name = format!("{}{text}{}", self.before, self.after);
        if name.len() > MAX_PART_BYTES {
            return Err("is too long for a name in a database's path.");
        }
        if without_side_file_suffix(&name.to_ascii_lowercase()).is_some() {
            return Err("would end a name in -wal, -shm or -journal, as another database's side \
                        file does.");
        }
        Ok(name)
    }

    /// Whether some value gives this part the name `name`.
    pub fn can_be(&self, name: &str) -> bool {
        if self.variable.is_none() {
            return name == self.before;
        }
        let value = name.strip_prefix(&self.before).and_then(|rest| rest.strip_suffix(&self.after));
        value.is_some_and(is_plain_value)
    }
}

/// Whether `text` has only the characters that a value in a path may have, and at least one.
/// Capitals are left out because some file systems ignore case.
fn is_plain_value(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    !text.is_empty() && text.bytes().all(is_allowed)
}

/// If `name` ends in `-wal`, `-shm` or `-journal`, returns the name of the main file.
fn without_side_file_suffix(name: &str) -> Option<&str> {
    let side_files = [DatabaseFileKind::Wal, DatabaseFileKind::Shm, DatabaseFileKind::Journal];
    side_files.into_iter().find_map(|kind| name.strip_suffix(kind.suffix()))
}
