//! The code that a supervisor's workers and sealers run.

use shop_sql_config::Config;
use shop_sql_front::{output::diagnostics::note, policy_text};
use shop_sql_rules::Source;
use shop_sql_sealer::{Complaint, SealerConfig};
use shop_sql_supervisor::{Children, Purpose, SealerDescriptors, WorkerDescriptors};
use shop_sql_worker::{Channels, Settings};

pub const SAMPLE: &[u8] = include_bytes!("../shop.db");

/// With `tells_of_unnamed`, the first sealer says how many tables the policy leaves out.
pub fn with<T>(
    config: &Config,
    purpose: Purpose,
    tells_of_unnamed: bool,
    supervise: impl FnOnce(&Children) -> T,
) -> T {
    let settings_for = |own: &Config| Settings {
        source: config.database.clone().map_or(Source::Sample(SAMPLE), Source::File),
        policy: own.policy.clone(),
        compat: config.compat,
        reviewing: purpose == Purpose::Review,
        variables: own.variables.clone(),
        reports_reads: purpose == Purpose::Calls && config.audit_log.is_some(),
        old: None,
        attached: Vec::new(),
    };
    let settings = Settings {
        old: config.old.as_deref().map(settings_for).map(Box::new),
        ..settings_for(config)
    };
    let settings = settings.with_attached(
        config.attached.iter().map(|(name, file)| (name.as_str(), file.path.clone())),
    );
    supervise(&Children {
        worker: &|profile, WorkerDescriptors { requests, replies, supervisor, key }| {
            shop_sql_worker::run(
                &settings,
                profile,
                Channels { requests, replies, supervisor },
                key,
            )
        },
        sealer: &|profile, SealerDescriptors { supervisor, key, database, is_first }| {
            let Settings { source, policy, variables, reviewing, .. } =
                settings.of_database(database);
            let sealer_config = SealerConfig { source, policy, variables, reviewing: *reviewing };
            shop_sql_sealer::seal(&sealer_config, profile, supervisor, key, &|complaint| {
                match complaint {
                    Complaint::Misfit(problems) => {
                        note(&policy_text::describe(&config.policy_file, problems))
                    }
                    Complaint::Unnamed(count) if is_first && tells_of_unnamed => {
                        let name = settings.of_database(database).policy.attached_as.as_deref();
                        policy_text::on_unnamed_tables(count, name)
                            .iter()
                            .for_each(|notice| note(notice));
                    }
                    Complaint::Unnamed(_) => {}
                    Complaint::Other(cause) => note(&cause),
                }
            })
        },
    })
}
