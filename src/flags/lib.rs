//! The flags and subcommands. Their doc comments are the `--help` text.

use std::{
    env,
    ffi::OsString,
    iter,
    path::{Path, PathBuf},
};

use clap::{
    Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum,
    builder::NonEmptyStringValueParser,
    error::{ContextKind, ContextValue, ErrorKind},
};

/// Lets an agent query a SQLite database over MCP, with the kernel forbidding every write.
///
/// Without a command, it serves MCP on stdin and stdout.
#[derive(Debug, Parser)]
#[command(name = "shop-sql-mcp", version)]
pub struct Options {
    #[command(flatten)]
    pub shared: Shared,
    #[command(subcommand)]
    pub command: Option<Command>,
}

// These may stand before, between and after the commands.
#[derive(Debug, Default, PartialEq, Args)]
pub struct Shared {
    /// The database [default: DATABASE_PATH, SHOP_DB_PATH, the policy's, or the sample shop]
    #[arg(long, global = true, value_name = "PATH")]
    pub db: Option<PathBuf>,
    /// Serve one more database, whose tables are NAME.table [default NAME: the file's, without its ending]
    #[arg(long, global = true, value_name = "[NAME=]PATH")]
    pub attach: Vec<OsString>,
    /// A TOML file that sets limits and what the agent may see
    #[arg(long, global = true, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Append a line of JSON for each call to this file
    #[arg(long, global = true, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// Name who is calling, in each audit record
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub caller: Option<String>,
    /// Give one of the policy's variables its value
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// Give pages of rows the keys that an earlier server gave them
    #[arg(long, global = true, value_name = "SERVER")]
    pub compat: Option<Compat>,
}

impl Options {
    /// Exits on wrong usage.
    pub fn of_this_process() -> Self {
        Self::read(with_own_shared_options(Self::command()))
            .unwrap_or_else(|error| with_tip(error).exit())
    }

    fn read(mut parser: clap::Command) -> Result<Self, clap::Error> {
        let matches = parser.try_get_matches_from_mut(env::args_os())?;
        let mut shared = Shared::default();
        for level in iter::successors(Some(&matches), |level| Some(level.subcommand()?.1)) {
            shared.add(Shared::from_arg_matches(level)?).map_err(|flag| {
                let mut error = clap::Error::new(ErrorKind::ArgumentConflict).with_cmd(&parser);
                for kind in [ContextKind::InvalidArg, ContextKind::PriorArg] {
                    error.insert(kind, ContextValue::String(flag.into()));
                }
                error
            })?;
        }
        Ok(Self { shared, ..Self::from_arg_matches(&matches)? })
    }
}

impl Shared {
    /// The error is an option that both have, and that takes one value.
    fn add(&mut self, later: Self) -> Result<(), &'static str> {
        fn once<T>(
            own: &mut Option<T>,
            later: Option<T>,
            flag: &'static str,
        ) -> Result<(), &'static str> {
            if later.and_then(|value| own.replace(value)).is_some() { Err(flag) } else { Ok(()) }
        }
        let Self { db, attach, policy, audit_log, caller, set, compat } = later;
        self.attach.extend(attach);
        self.set.extend(set);
        once(&mut self.db, db, "--db")?;
        once(&mut self.policy, policy, "--policy")?;
        once(&mut self.audit_log, audit_log, "--audit-log")?;
        once(&mut self.caller, caller, "--caller")?;
        once(&mut self.compat, compat, "--compat")
    }
}

/// Of a global option, clap keeps only the values after the last command. So each command gets options of its own.
fn with_own_shared_options(command: clap::Command) -> clap::Command {
    command.mut_args(|option| option.global(false)).mut_subcommands(|inner| {
        // Doing this for every command would take a tenth of the time to start.
        if !env::args_os().any(|word| word == inner.get_name()) {
            return inner;
        }
        let shared = Shared::augment_args(clap::Command::new("shared"));
        with_own_shared_options(
            inner.args(shared.get_arguments().map(|option| option.clone().display_order(100))),
        )
    })
}

/// For the mistakes that people bring from other programs, and from a host's list of arguments.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let words: Vec<PathBuf> = env::args_os().map(PathBuf::from).collect();
    let is_option = |word: &Path| word.to_string_lossy().starts_with('-');
    let is_file = |word: &Path| {
        word.is_file()
            || word
                .extension()
                .is_some_and(|end| end == "db" || end.to_string_lossy().starts_with("sqlite"))
    };
    let culprit =
        error.get(ContextKind::InvalidArg).map(ContextValue::to_string).unwrap_or_default();
    let tip = match error.kind() {
        ErrorKind::UnknownArgument if culprit.starts_with("--") && culprit.contains(' ') => {
            "an option and its value are two arguments, as in [\"--db\", \"/path/to/shop.db\"]"
        }
        ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument
            if words.windows(2).any(|pair| !is_option(&pair[0]) && is_file(&pair[1])) =>
        {
            "to choose a database, put --db before its path"
        }
        ErrorKind::ArgumentConflict if culprit.starts_with("--db") => {
            "to serve more than one database, give the others with --attach"
        }
        _ => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    error.remove(ContextKind::SuggestedArg);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Compat {
    ShopMcp,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run one query, as the agent would
    Query(QueryFlags),
    /// Run one of the policy's named queries
    Run {
        /// Its name
        name: String,
        #[command(flatten)]
        page: PageFlags,
    },
    /// Show the summary that the agent starts from: the definitions, and a line for each table
    Summarize,
    /// Show the tables that the agent sees, or one of them in full
    Schema {
        /// The table or view to describe
        table: Option<String>,
        /// How to print it
        #[arg(long, default_value = "table")]
        format: SchemaFormat,
    },
    /// Show each column's nulls, distinct values, range and most frequent values
    Profile {
        /// The table or view
        table: String,
    },
    /// Find a text in stored values, whatever its letter case and accents
    Search {
        /// The text, in which % and _ are ordinary characters
        text: String,
    },
    /// Show a query's plan, without running it
    Explain {
        /// One SELECT, WITH … SELECT or VALUES, or - to read it from stdin
        #[arg(allow_hyphen_values = true, value_parser = unless_an_option)]
        sql: String,
    },
    /// Review the policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Examine an audit log
    #[command(subcommand)]
    Audit(AuditCommand),
    /// Serve many callers, each under a role, from one service
    #[command(subcommand)]
    Team(TeamCommand),
    /// Pass stdin and stdout to a team service. It is what a host launches
    Connect {
        /// The team file's listen.socket
        socket: PathBuf,
    },
    /// Prove the sandbox on this kernel, using scratch files, and that queries work under it
    Verify {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, Args)]
pub struct QueryFlags {
    /// One SELECT, WITH … SELECT or VALUES, or - to read it from stdin
    // SQL may start with a `--` comment.
    #[arg(allow_hyphen_values = true, value_parser = unless_an_option)]
    pub sql: String,
    /// Print every row with whole cells, not one page
    #[arg(long, conflicts_with_all = ["limit", "offset"])]
    pub all: bool,
    #[command(flatten)]
    pub page: PageFlags,
}

#[derive(Debug, Args)]
pub struct PageFlags {
    /// Give :NAME its value
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub param: Vec<(String, String)>,
    /// How to print the rows
    #[arg(long, default_value = "table")]
    pub format: Format,
    /// In CSV, leave text as it is stored, even if a spreadsheet would run it as a formula
    #[arg(long)]
    pub raw: bool,
    /// The most rows to print, within the policy's limits
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// The rows to skip first
    #[arg(long, value_name = "N")]
    pub offset: Option<u64>,
}

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Print a starting policy for this database
    Init {
        /// Show only one tenant's rows, by this column and the foreign keys that lead to it
        #[arg(long, value_name = "COLUMN")]
        tenant: Option<String>,
    },
    /// Does the policy fit this database, pass its tests and avoid the usual mistakes?
    Check(CheckFlags),
    /// What may the agent, and each process, do?
    Explain {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// What does the agent gain and lose, from OLD_POLICY to --policy?
    Diff {
        /// The policy before the change. It may be a pipe
        old_policy: PathBuf,
        /// Compare on this database in place of the policy's own
        #[arg(long, value_name = "FILE")]
        against: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write all that the agent can see to stdout, as a SQLite file
    Export {
        /// Which of several databases [default: main]
        #[arg(long, value_name = "NAME")]
        database: Option<String>,
    },
}

#[derive(Debug, Subcommand)]
pub enum TeamCommand {
    /// Serve until SIGTERM. SIGHUP reads the files again
    Serve {
        /// The team file
        file: PathBuf,
    },
    /// Who gets what, and could a Unix caller get round that?
    Check {
        /// The team file
        file: PathBuf,
    },
    /// Print a new random token, and its line for the team file
    Token,
}

#[derive(Debug, Subcommand)]
pub enum AuditCommand {
    /// Is every session in this log as it was written?
    Verify {
        /// The log, or its parts from the oldest to the newest
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The policy's audit.key_file
        #[arg(long, value_name = "FILE")]
        key_file: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
pub struct CheckFlags {
    /// Fail on a finding that review.accept does not name, and on an acceptance that matches nothing
    #[arg(long)]
    pub strict: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Check this database in place of the policy's own
    #[arg(long, value_name = "FILE")]
    pub against: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Jsonl,
    Csv,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SchemaFormat {
    Table,
    Json,
    Mermaid,
}

fn name_and_value(word: &str) -> Result<(String, String), &'static str> {
    let (name, value) = word.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim_start_matches(':').into(), value.into()))
}

fn unless_an_option(word: &str) -> Result<String, &'static str> {
    if word.starts_with('-') && word != "-" && !word.contains('\n') {
        Err("there is no such option")
    } else {
        Ok(word.into())
    }
}
