//! Runs a job on one database: on the sample, a sealed copy or the file. The last call's connection is used
//! again for as long as it provably shows the same as a new one would.

use shop_sql_messages::findings::FitNotices;
use shop_sql_rules::{DatabaseSource, PolicyWithInputs, ServedSnapshot, notices_for_operator};
use shop_sql_sqlite::{
    allowance::Deadline,
    connection::{ParsedSchema, PausedConnection},
    error::{Error, Result},
    storage::{
        ChangesSinceSnapshot, DatabaseFiles, ReadLimits, Snapshot, SupervisorClient,
        on_one_snapshot,
    },
};

use super::{
    copies::{self, OpenCopy},
    current_read::{CurrentRead, DataOrigin},
};
use crate::agent::{AgentVisibleDatabase, Audience, FileSetup, RealData};

/// A worker's access to one database. It runs each call's job on the current data, and keeps a connection in between.
pub struct DatabaseReader {
    /// Whether the database is a file or the built-in sample.
    pub(super) source: DatabaseSource,
    /// The policy for this database, with its variables and its key.
    pub(super) policy_with_inputs: PolicyWithInputs,
    /// The channel on which the supervisor hands over this database's files and sealed copies.
    pub(super) supervisor_client: SupervisorClient,
    /// Whether each name in the rules must keep the meaning that it had when the server started.
    pins_rule_meanings: bool,
    /// The sealed copy that the last call read.
    pub(super) copy: Option<OpenCopy>,
    /// The last call's connection to the built-in sample.
    kept_sample: Option<SampleConnection>,
    /// The last call's connection to the database's file.
    kept_file: Option<PausedFileConnection>,
    /// The reader that `read_as_reviewer_without_rules` has used.
    without_rules: Option<Box<DatabaseReader>>,
}

/// A connection to the built-in sample, kept between calls.
struct SampleConnection {
    agent: AgentVisibleDatabase,
    /// How the connection enforces the policy.
    setup: FileSetup,
}

/// A connection to the database's file, kept between calls. It holds no lock.
struct PausedFileConnection {
    agent: AgentVisibleDatabase,
    /// How the connection enforces the policy.
    setup: FileSetup,
    /// What is needed to move the connection on to a later snapshot.
    paused: PausedConnection,
}

/// A connection to a snapshot of the database's file, with the schema that the connection has parsed.
struct FileConnection {
    agent: AgentVisibleDatabase,
    schema: ParsedSchema,
}

/// What a `DatabaseReader` must know of the call that it reads for.
#[derive(Clone, Copy)]
pub struct ReadOptions {
    /// When the call's time runs out.
    pub deadline: Deadline,
    /// Whether the call sends rows while it is still reading, as an export does.
    pub streams_rows: bool,
    /// A callback that is told how many MiB a new sealed copy has so far, while the call waits for that copy.
    pub on_copy_progress: fn(u64),
}

impl DatabaseReader {
    /// Makes a reader, which opens nothing until the first call. Set `pins_rule_meanings` for a reader that serves
    /// the agent: it then refuses to read if a migration changes what a name in a rule refers to.
    pub fn new(
        source: DatabaseSource,
        rules: PolicyWithInputs,
        supervisor_client: SupervisorClient,
        pins_rule_meanings: bool,
    ) -> Self {
        Self {
            source,
            policy_with_inputs: rules,
            supervisor_client,
            pins_rule_meanings,
            copy: None,
            kept_sample: None,
            kept_file: None,
            without_rules: None,
        }
    }

    /// The policy for this database, with its variables and its key.
    pub fn rules(&self) -> &PolicyWithInputs {
        &self.policy_with_inputs
    }

    /// Runs `job` on what the agent sees of the database. The job is run again if its snapshot turns out to be torn.
    pub fn read_as_agent<T>(
        &mut self,
        options: ReadOptions,
        job: impl FnMut(&CurrentRead) -> Result<T>,
    ) -> Result<T> {
        if !self.policy_with_inputs.policy.uses_sealed_copy() {
            let limits =
                self.policy_with_inputs.read_limits(options.deadline, options.streams_rows);
            return self.read_original(Audience::Agent, limits, job);
        }
        let copy = self.take_current_copy(options)?;
        let outcome =
            CurrentRead { agent: &copy.agent, origin: DataOrigin::Copy(&copy) }.run_job(job);
        if copy.agent.is_in_transaction() {
            self.copy = Some(copy);
        }
        outcome
    }

    /// Waits for a current sealed copy and returns it, leaving this reader without one.
    pub(super) fn take_current_copy(&mut self, options: ReadOptions) -> Result<OpenCopy> {
        let held = self.copy.take();
        let ReadOptions { deadline, on_copy_progress: on_progress, .. } = options;
        copies::open_current_copy(
            held,
            &self.supervisor_client,
            &self.policy_with_inputs,
            deadline,
            on_progress,
        )
    }

    /// Fails unless the policy fits the database. Returns what the operator should be told. Under
    /// sealed hiding that is nothing, since the sealer tells the operator itself.
    pub fn check_fit(&mut self, deadline: Deadline) -> Result<FitNotices> {
        if self.policy_with_inputs.policy.uses_sealed_copy() {
            copies::wait_for_fit_check(&self.supervisor_client, deadline)?;
            return Ok(FitNotices::default());
        }
        // Opening the database checks the fit, and leaves a connection for the agent's first call.
        let limits = self.policy_with_inputs.read_limits(deadline, false);
        self.read_original(Audience::Agent, limits, |reading| {
            Ok(notices_for_operator(&reading.agent.planned))
        })
    }

    /// Runs a reviewer's `job` on the real tables. This fails in a worker that serves the agent under sealed
    /// hiding, because the supervisor refuses such a worker the file.
    pub fn read_as_reviewer<T>(
        &mut self,
        deadline: Deadline,
        mut job: impl FnMut(RealData) -> Result<T>,
    ) -> Result<T> {
        let limits = self.policy_with_inputs.read_limits(deadline, false);
        self.read_original(Audience::Reviewer, limits, |reading| {
            job(RealData::behind(reading.agent))
        })
    }

    /// Runs a reviewer's `job` on the real tables, under the policy `other` in place of this reader's own.
    pub fn read_as_reviewer_under<T>(
        &mut self,
        other: PolicyWithInputs,
        deadline: Deadline,
        job: impl FnMut(RealData) -> Result<T>,
    ) -> Result<T> {
        let pins_rule_meanings = false;
        let mut reader = Self::new(
            self.source.clone(),
            other,
            self.supervisor_client.clone(),
            pins_rule_meanings,
        );
        reader.read_as_reviewer(deadline, job)
    }

    /// Runs a reviewer's `job` with nothing hidden, masked or filtered. The connection is kept, since a policy
    /// can have thousands of rules to check in this way.
    pub fn read_as_reviewer_without_rules<T>(
        &mut self,
        deadline: Deadline,
        job: impl FnMut(RealData) -> Result<T>,
    ) -> Result<T> {
        let reader = self.without_rules.get_or_insert_with(|| {
            let rules = &self.policy_with_inputs;
            let open_rules = rules.with_policy(rules.policy.without_rules());
            let pins_rule_meanings = false;
            Box::new(Self::new(
                self.source.clone(),
                open_rules,
                self.supervisor_client.clone(),
                pins_rule_meanings,
            ))
        });
        reader.read_as_reviewer(deadline, job)
    }

    /// Runs `job` on the database itself, and not on a sealed copy, with the policy enforced as `audience` needs.
    fn read_original<T>(
        &mut self,
        audience: Audience,
        limits: ReadLimits,
        job: impl FnMut(&CurrentRead) -> Result<T>,
    ) -> Result<T> {
        let setup = FileSetup::choose(&self.policy_with_inputs.policy, audience);
        match self.source {
            DatabaseSource::Sample(bytes) => self.read_sample(bytes, setup, job),
            DatabaseSource::File(_) => self.read_file(setup, limits, job),
        }
    }

    /// Runs `job` on the built-in sample, whose file is `bytes`.
    fn read_sample<T>(
        &mut self,
        bytes: &'static [u8],
        setup: FileSetup,
        job: impl FnMut(&CurrentRead) -> Result<T>,
    ) -> Result<T> {
        let kept = self.kept_sample.take();
        let agent = match kept {
            Some(kept) if kept.setup == setup => kept.agent,
            _ => AgentVisibleDatabase::open_file(
                &self.policy_with_inputs,
                &DatabaseFiles::from_static_bytes(bytes),
                setup,
                None,
            )?,
        };
        let outcome = CurrentRead { agent: &agent, origin: DataOrigin::Sample }.run_job(job);
        if agent.is_in_transaction() {
            self.kept_sample = Some(SampleConnection { agent, setup });
        }
        outcome
    }

    /// Runs `job` on one snapshot of the database's file after another, until a snapshot is confirmed.
    fn read_file<T>(
        &mut self,
        setup: FileSetup,
        limits: ReadLimits,
        mut job: impl FnMut(&CurrentRead) -> Result<T>,
    ) -> Result<T> {
        let (first_snapshot, mut resumed) = self.resume_kept_connection(setup, limits).unzip();
        let supervisor_client = self.supervisor_client.clone();
        let outcome = on_one_snapshot(&supervisor_client, limits, first_snapshot, |snapshot| {
            self.kept_file = None;
            let reusable = resumed.take();
            let FileConnection { agent, schema } = match reusable {
                Some(open) if open.agent.planned.connection.reads_files(&snapshot.files()) => open,
                _ => self.open_snapshot(snapshot, setup)?,
            };
            let origin = DataOrigin::File { snapshot, supervisor_client: &self.supervisor_client };
            let outcome = CurrentRead { agent: &agent, origin }.run_job(&mut job);
            if let Some(paused) =
                PausedConnection::after_read(snapshot, &agent.planned.connection, schema)
            {
                self.kept_file = Some(PausedFileConnection { agent, setup, paused });
            }
            outcome
        });
        if matches!(outcome, Err(Error::DatabaseUnavailable(_))) {
            // The connection may have cached pages of a torn read.
            self.kept_file = None;
        }
        outcome
    }

    /// Moves the last call's connection on to a new snapshot of the file, and returns both. Returns `None` if there is
    /// no such connection, if it has another `setup`, or if the files or the schema have changed.
    fn resume_kept_connection(
        &mut self,
        setup: FileSetup,
        limits: ReadLimits,
    ) -> Option<(Snapshot, FileConnection)> {
        let kept = self.kept_file.take()?;
        if kept.setup != setup {
            return None;
        }
        let resumed =
            kept.paused.resume(&kept.agent.planned.connection, &self.supervisor_client, limits)?;
        if resumed.changes != ChangesSinceSnapshot::None {
            kept.agent.count_data_change();
        }
        Some((resumed.snapshot, FileConnection { agent: kept.agent, schema: resumed.schema }))
    }

    /// Opens a new connection to `snapshot`, with the policy checked and enforced.
    fn open_snapshot(&self, snapshot: &Snapshot, setup: FileSetup) -> Result<FileConnection> {
        let served = self
            .pins_rule_meanings
            .then_some(ServedSnapshot { snapshot, supervisor_client: &self.supervisor_client });
        let agent = AgentVisibleDatabase::open_file(
            &self.policy_with_inputs,
            &snapshot.files(),
            setup,
            served,
        )?;
        let schema = ParsedSchema::read_from(&agent.planned.connection)?;
        Ok(FileConnection { agent, schema })
    }

    /// Whether this reader keeps a sealed copy or the database's file open, and so keeps its memory or disk space in use.
    pub fn has_open_files(&self) -> bool {
        self.copy.is_some() || self.kept_file.is_some() || self.without_rules.is_some()
    }

    /// Closes the sealed copy and the database's file, if this reader has kept either open.
    pub fn close_files(&mut self) {
        self.copy = None;
        self.kept_file = None;
        self.without_rules = None;
    }

    /// Closes a sealed copy that is not the newest, and a database file that has been deleted or replaced.
    pub fn close_outdated_files(&mut self) {
        if let Some(copy) = &self.copy
            && !copies::is_newest_copy(copy, &self.supervisor_client)
        {
            self.copy = None;
        }
        if let Some(kept) = &self.kept_file
            && !kept.paused.has_current_files(&self.supervisor_client)
        {
            self.kept_file = None;
        }
    }
}
