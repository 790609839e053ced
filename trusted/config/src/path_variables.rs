//! Finds the variables in a database's path, such as `tenant` in `data/{tenant}.db`.

use std::path::Path;

/// Whether `path` holds `{variable}`, so that each value of the variable has a file of its own.
pub fn path_holds_variable(path: &Path, variable: &str) -> bool {
    path.to_string_lossy().contains(&format!("{{{variable}}}"))
}
