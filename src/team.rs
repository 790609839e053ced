//! The team service's commands, and the processes that its monitor starts. The monitor itself is the `team` crate.

use std::os::fd::{AsRawFd, OwnedFd};

use shop_sql_config::{PolicyFile, roles::Role};
use shop_sql_front::session::Task;
use shop_sql_monitor::{
    Summons,
    messages::{Assignment, Orders},
};
use shop_sql_sandbox::{descriptors, process, profile::Profile};
use shop_sql_supervisor::{Flags, FrontCode, Purpose, Setup, StartError, launch, launch_for_team};
use shop_sql_team::{checker, clerk, http};

use crate::children;

/// Becomes whatever the monitor orders. Each process confines itself before it reads anything else.
pub fn run_as_child() -> Result<i32, StartError> {
    let Summons { orders, needs_landlock, monitor, handed } = Summons::receive()?;
    let prepared_as = |role: Role| {
        let policy = PolicyFile::built_in().parse().expect("tests parse the default policy");
        let profile = Profile { landlock_required: needs_landlock, ..role.profile(&policy, None) };
        shed_all_but(&monitor, &handed).map(|()| profile)
    };
    match orders {
        Orders::Trial(assignment) => {
            let setup = load(assignment)?;
            drop(monitor);
            let front: FrontCode = &|profile, handed| {
                shop_sql_front::start::run(&setup.config, profile, handed, |_, _| Ok(Task::Trial))
            };
            children::with(&setup.config, Purpose::Review, false, |children| {
                launch(setup, Purpose::Review, front, children)
            })
        }
        Orders::Supervisor(assignment) => {
            let setup = load(assignment)?;
            children::with(&setup.config, Purpose::Calls, false, |children| {
                launch_for_team(setup, monitor, children)
            })
        }
        Orders::Front(assignment) => {
            let config = &load(assignment)?.config;
            shed_all_but(&monitor, &handed)?;
            shop_sql_team::front::run(config, monitor, handed)
        }
        Orders::Http(door) => Ok(http::run(&prepared_as(Role::Http)?, door, monitor, handed)?),
        Orders::Checker(issuer) => checker::run(&prepared_as(Role::Checker)?, &issuer, monitor),
        Orders::Clerk => clerk::run(&prepared_as(Role::Clerk)?, monitor, handed),
    }
}

/// Leaked, since a front's tasks need it for as long as the process lives.
fn load(
    Assignment { policy, variables, audit_log }: Assignment,
) -> Result<&'static Setup, StartError> {
    let mut setup = Setup::load(
        &Flags { policy_file: Some(policy), serves_nothing: true, ..Flags::default() },
        &[],
    )?;
    (setup.config.variables, setup.config.audit_log) = (variables, audit_log);
    Ok(Box::leak(Box::new(setup)))
}

fn shed_all_but(monitor: &OwnedFd, handed: &[OwnedFd]) -> std::io::Result<()> {
    let own = handed.iter().chain([monitor]).map(OwnedFd::as_raw_fd);
    descriptors::close_all_except(&own.chain([libc::STDERR_FILENO]).collect::<Vec<_>>())?;
    process::wipe_environment();
    Ok(())
}
