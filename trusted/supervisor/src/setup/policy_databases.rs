//! Finds the files of the databases that a policy names, also where a path holds a variable.

use std::{fs, path::Path};

use shop_sql_config::{
    Policy, PolicyFile,
    path_variables::{PathTemplate, database_paths},
    variables::{VariableValues, resolve_variable},
};

use super::{flags::PathValues, policy_file::resolve_policy_path};
use crate::{database::ServedDatabase, error::StartError};

/// Fixes the paths of the files of the database whose path the policy states under `key`.
///
/// If that path holds a variable, the function fails unless the file is the values' own. A symlink
/// below the fixed folder could lead to another tenant's file, so none is followed.
pub fn locate_policy_database(
    policy: &Policy,
    policy_file: &PolicyFile,
    key: &[&str],
    path: &Path,
    path_values: &PathValues,
) -> Result<ServedDatabase, StartError> {
    let template = PathTemplate::parse(policy, path).map_err(str::to_owned)?;
    let (template, values) = match (template, path_values) {
        (None, _) | (_, PathValues::Unknown) => {
            return ServedDatabase::at_path(&resolve_policy_path(policy_file, key, path)?);
        }
        (Some(template), PathValues::Assigned(values)) => (template, values.clone()),
        (Some(template), PathValues::FromSettings(settings)) => {
            let mut values = VariableValues::new();
            for name in template.variables() {
                values.insert(name.into(), resolve_variable(policy, name, settings)?);
            }
            (template, values)
        }
    };
    let below_folder = template.fill(&values)?;
    let filled_path = template.fixed_folder.join(&below_folder);
    let database = ServedDatabase::at_path(&resolve_policy_path(policy_file, key, &filled_path)?)?;

    let template = with_real_folder(policy_file, key, template)?;
    let own_file = template.fixed_folder.join(below_folder);
    // A database whose folder is missing is never served, so it does not matter where it leads.
    if database.folder().is_some() && database.file_paths().next() != Some(&own_file) {
        return Err(StartError::Message(format!(
            "{} leads through a symlink, which could be to another tenant's file. Put the file \
             itself there.",
            own_file.display()
        )));
    }

    // Beside `{tenant}-logs.db`, the value `a-logs` would turn `{tenant}.db` into the logs of `a`.
    // A file that two templates can name belongs to the one with more fixed text, or to neither.
    for other in path_templates(policy, policy_file)? {
        let is_as_specific = other.fixed_bytes() >= template.fixed_bytes();
        if other != template && is_as_specific && other.can_name(&own_file) {
            return Err(StartError::Message(format!(
                "{} could be another tenant's file, by the path of another database in the \
                 policy. Give each database a folder of its own.",
                own_file.display()
            )));
        }
    }
    Ok(database)
}

/// Lists the paths of the policy's databases that hold a variable. Each one's fixed folder is
/// absolute, and has its symlinks resolved.
pub fn path_templates(
    policy: &Policy,
    policy_file: &PolicyFile,
) -> Result<Vec<PathTemplate>, StartError> {
    let mut templates = Vec::new();
    for (key, path) in database_paths(policy) {
        if let Some(template) = PathTemplate::parse(policy, path).map_err(str::to_owned)? {
            templates.push(with_real_folder(policy_file, &key, template)?);
        }
    }
    Ok(templates)
}

/// Makes a template's fixed folder absolute, and resolves its symlinks if the folder exists.
fn with_real_folder(
    policy_file: &PolicyFile,
    key: &[&str],
    template: PathTemplate,
) -> Result<PathTemplate, StartError> {
    let folder = resolve_policy_path(policy_file, key, &template.fixed_folder.join("."))?;
    let fixed_folder = fs::canonicalize(&folder).unwrap_or(folder);
    Ok(PathTemplate { fixed_folder, ..template })
}
