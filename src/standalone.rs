//! The start of a process that prints one report and starts no front. The launched process confines
//! itself under the front's sandbox before it calls the front's code.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use shop_sql_config::{PolicyError, PolicyFile, ServerConfig, roles::ProcessRole};
use shop_sql_console::printing::report_cannot_start;
use shop_sql_front::standalone;
use shop_sql_sandbox::{descriptors, profile::Confined};
use shop_sql_supervisor::StartError;

use crate::{children::SAMPLE_DATABASE, confinement};

/// Confines this process, and then prints what is wrong with a policy file. Returns the exit
/// status.
pub fn report_bad_policy(file: &PolicyFile, error: &PolicyError) -> i32 {
    match confine_for_printing(&[]) {
        Ok(confined) => standalone::report_bad_policy(confined, file, error),
        Err(cause) => report_cannot_start(&cause.to_string()),
    }
}

/// Runs `audit verify`, which needs no database and no policy. The log's files and its key are
/// opened here, and read only once the process is confined. Returns the exit status.
pub fn verify_audit_log(paths: &[PathBuf], key_path: Option<&Path>) -> Result<i32, StartError> {
    let mut files = Vec::new();
    for path in paths {
        let file =
            File::open(path).map_err(|cause| format!("cannot open {}: {cause}", path.display()))?;
        files.push(file);
    }
    let key = key_path.map(shop_sql_supervisor::open_key_file).transpose()?;
    let kept_files: Vec<&File> = files.iter().chain(&key).collect();
    let confined = confine_for_printing(&kept_files)?;
    Ok(standalone::verify_audit_log(confined, paths, &files, key.as_ref()))
}

/// Runs the `verify` command: probes the sandbox in child processes, confines this process, and
/// prints what the probes found. Returns the exit status.
pub fn verify_sandbox(config: &ServerConfig, as_json: bool) -> Result<i32, StartError> {
    let report = shop_sql_supervisor::verify::verify_sandbox(config, SAMPLE_DATABASE)?;
    let confined = confine_for_printing(&[])?;
    Ok(standalone::report_sandbox_probes(confined, config, &report, as_json))
}

/// Closes every descriptor but stdout, stderr and `kept_files`, and confines this process under the
/// front's sandbox.
fn confine_for_printing(kept_files: &[&File]) -> io::Result<Confined> {
    let mut profile = confinement::built_in_profile(ProcessRole::Front);
    // Landlock is optional here, because the user's policy may have waived it, and that policy may
    // be unreadable. Seccomp alone keeps this process from opening any file.
    profile.landlock_required = false;

    let mut kept = vec![libc::STDOUT_FILENO, libc::STDERR_FILENO];
    for file in kept_files {
        kept.push(file.as_raw_fd());
    }
    descriptors::close_all_except(&kept)?;
    confinement::confine_process(&profile)
}
