//! The command line: its options and subcommands.
//!
//! **Does:** Parses the program's arguments into plain data. The doc comments on the options and
//! the subcommands are the `--help` text.
//!
//! **Runs in:** The launched process, before that process is confined. The front later reads the
//! parsed subcommand.
//!
//! **Must not know:** Any other crate of this workspace, or what a command does. The crate opens no
//! file.

use std::{
    env,
    ffi::OsString,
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
pub struct CommandLine {
    /// The options that every subcommand shares, such as `--db` and `--policy`.
    #[command(flatten)]
    pub shared: SharedOptions,
    /// The subcommand to run. Without one, the program serves MCP.
    #[command(subcommand)]
    pub command: Option<CliCommand>,
}

/// The options that may stand before, between and after the subcommands.
#[derive(Debug, Default, PartialEq, Args)]
pub struct SharedOptions {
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
    /// Offer the tool export_query, which writes a whole result as a new CSV file in this folder
    #[arg(long, global = true, value_name = "FOLDER")]
    pub export_dir: Option<PathBuf>,
    /// Name who is calling, in each audit record
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub caller: Option<String>,
    /// Give one of the policy's variables its value
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// Give pages of rows the keys that an earlier server gave them
    #[arg(long, global = true, value_name = "SERVER")]
    pub compat: Option<EarlierServer>,
}

impl CommandLine {
    /// Parses this process's arguments. On wrong usage, `--help` or `--version`, prints the message
    /// and exits.
    pub fn parse_or_exit() -> Self {
        let parser = copy_shared_options_to_subcommands(Self::command());
        match Self::parse_with(parser) {
            Ok(command_line) => command_line,
            Err(error) => add_usage_tip(error).exit(),
        }
    }

    /// Parses this process's arguments with `parser`, and merges the shared options that stand
    /// before, between and after the subcommands.
    fn parse_with(mut parser: clap::Command) -> Result<Self, clap::Error> {
        let matches = parser.try_get_matches_from_mut(env::args_os())?;
        let mut shared = SharedOptions::default();
        let mut next_level = Some(&matches);
        while let Some(level) = next_level {
            let merged = shared.merge(SharedOptions::from_arg_matches(level)?);
            if let Err(repeated_flag) = merged {
                return Err(repeated_flag_error(&parser, repeated_flag));
            }
            next_level = level.subcommand().map(|(_name, inner)| inner);
        }
        Ok(Self { shared, ..Self::from_arg_matches(&matches)? })
    }
}

impl SharedOptions {
    /// Adds the options that stand later on the command line to these. Fails with an option's flag
    /// if that option takes one value and is given in both places.
    fn merge(&mut self, later: Self) -> Result<(), &'static str> {
        let Self { db, attach, policy, audit_log, export_dir, caller, set, compat } = later;
        self.attach.extend(attach);
        self.set.extend(set);
        set_option_once(&mut self.db, db, "--db")?;
        set_option_once(&mut self.policy, policy, "--policy")?;
        set_option_once(&mut self.audit_log, audit_log, "--audit-log")?;
        set_option_once(&mut self.export_dir, export_dir, "--export-dir")?;
        set_option_once(&mut self.caller, caller, "--caller")?;
        set_option_once(&mut self.compat, compat, "--compat")
    }
}

/// Stores an option's `later` value in `stored`, if there is such a value. Fails with the option's
/// `flag` if a value is stored already.
fn set_option_once<T>(
    stored: &mut Option<T>,
    later: Option<T>,
    flag: &'static str,
) -> Result<(), &'static str> {
    if later.is_none() {
        return Ok(());
    }
    if stored.is_some() {
        return Err(flag);
    }
    *stored = later;
    Ok(())
}

/// Builds clap's usage error for an option that was given twice.
fn repeated_flag_error(parser: &clap::Command, flag: &str) -> clap::Error {
    let mut error = clap::Error::new(ErrorKind::ArgumentConflict).with_cmd(parser);
    error.insert(ContextKind::InvalidArg, ContextValue::String(flag.into()));
    error.insert(ContextKind::PriorArg, ContextValue::String(flag.into()));
    error
}

/// Gives each subcommand its own copy of the shared options, in place of clap's global options. For
/// a global option, clap would keep only the values that follow the last subcommand.
fn copy_shared_options_to_subcommands(command: clap::Command) -> clap::Command {
    /// The place of the shared options in a subcommand's help: after the subcommand's own options.
    const SHARED_OPTIONS_DISPLAY_ORDER: usize = 100;

    command.mut_args(|option| option.global(false)).mut_subcommands(|mut subcommand| {
        let shared = SharedOptions::augment_args(clap::Command::new("shared"));
        for option in shared.get_arguments() {
            subcommand = subcommand.arg(option.clone().display_order(SHARED_OPTIONS_DISPLAY_ORDER));
        }
        copy_shared_options_to_subcommands(subcommand)
    })
}

/// Replaces clap's suggestions in a usage error by a tip, if the mistake is one that people bring
/// from other programs or make in a host's list of arguments.
fn add_usage_tip(mut error: clap::Error) -> clap::Error {
    let wrong_argument =
        error.get(ContextKind::InvalidArg).map(ContextValue::to_string).unwrap_or_default();
    let is_option_with_value = wrong_argument.starts_with("--") && wrong_argument.contains(' ');
    let tip = match error.kind() {
        ErrorKind::UnknownArgument if is_option_with_value => {
            "an option and its value are two arguments, as in [\"--db\", \"/path/to/shop.db\"]"
        }
        ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument
            if has_database_path_without_flag() =>
        {
            "to choose a database, put --db before its path"
        }
        ErrorKind::ArgumentConflict if wrong_argument.starts_with("--db") => {
            "to serve more than one database, give the others with --attach"
        }
        _ => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    error.remove(ContextKind::SuggestedArg);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

/// Returns whether one of this process's arguments looks like a database's path and follows no
/// option.
fn has_database_path_without_flag() -> bool {
    let words: Vec<PathBuf> = env::args_os().map(PathBuf::from).collect();
    for pair in words.windows(2) {
        let follows_option = pair[0].to_string_lossy().starts_with('-');
        if !follows_option && looks_like_database_path(&pair[1]) {
            return true;
        }
    }
    false
}

/// Returns whether a word names an existing file, or ends as the names of SQLite files do.
fn looks_like_database_path(word: &Path) -> bool {
    let extension = word.extension().unwrap_or_default().to_string_lossy();
    word.is_file() || extension == "db" || extension.starts_with("sqlite")
}

/// An earlier MCP server whose JSON keys `--compat` adds to each page of rows.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum EarlierServer {
    /// The earlier server that was called shop-mcp.
    #[value(help = None)]
    ShopMcp,
}

/// The program's subcommands.
#[derive(Debug, Subcommand)]
pub enum CliCommand {
    /// Run one query, as the agent would
    Query(QueryFlags),
    /// Run one of the policy's named queries
    Run {
        /// Its name
        name: String,
        /// The parameters of the named query, and which of its rows to print in what format.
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
    /// Show a query's plan, and none of its rows
    Explain {
        /// One SELECT, WITH … SELECT or VALUES, or - to read it from stdin
        #[arg(allow_hyphen_values = true, value_parser = parse_sql_argument)]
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

/// The arguments of the `query` subcommand.
#[derive(Debug, Args)]
pub struct QueryFlags {
    /// One SELECT, WITH … SELECT or VALUES, or - to read it from stdin
    // The argument may start with a hyphen, since SQL may start with a `--` comment.
    #[arg(allow_hyphen_values = true, value_parser = parse_sql_argument)]
    pub sql: String,
    /// Print every row with whole cells, not one page
    #[arg(long, conflicts_with_all = ["limit", "offset"])]
    pub all: bool,
    /// The parameters of the query, and which of its rows to print in what format.
    #[command(flatten)]
    pub page: PageFlags,
}

/// The options of `query` and `run` that set parameters, and choose which rows to print and how.
#[derive(Debug, Args)]
pub struct PageFlags {
    /// Give :NAME its value
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_name_and_value)]
    pub param: Vec<(String, String)>,
    /// How to print the rows
    #[arg(long, default_value = "table")]
    pub format: OutputFormat,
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

/// The subcommands of `policy`, with which a person writes and reviews a policy.
#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Print a starting policy for this database
    Init {
        /// Show only one tenant's rows, by this column and the foreign keys that lead to it
        #[arg(long, value_name = "COLUMN")]
        tenant: Option<String>,
    },
    /// Does the policy fit this database, pass its tests and avoid the usual mistakes?
    Check(PolicyCheckFlags),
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

/// The subcommands of `team`, with which an operator runs the team service.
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
    /// Have a running service read its files again. Fails unless they all take effect
    Reload {
        /// The process id of `team serve`, which is $MAINPID in a systemd unit
        #[arg(value_parser = clap::value_parser!(i32).range(1..))]
        pid: i32,
    },
    /// Print a new random token, and its line for the team file
    Token,
}

/// The subcommands of `audit`, which examine an audit log.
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

/// The options of `policy check`.
#[derive(Debug, Args)]
pub struct PolicyCheckFlags {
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

/// The format in which `query` and `run` print rows.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum OutputFormat {
    /// Print rows in aligned columns, for a person.
    #[value(help = None)]
    Table,
    /// Print the result as one JSON value.
    #[value(help = None)]
    Json,
    /// Print each row as JSON on a line of its own.
    #[value(help = None)]
    Jsonl,
    /// Print rows as comma-separated values.
    #[value(help = None)]
    Csv,
}

/// The format in which `schema` prints tables and their columns.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SchemaFormat {
    /// Print the schema in aligned columns, for a person.
    #[value(help = None)]
    Table,
    /// Print the schema as JSON.
    #[value(help = None)]
    Json,
    /// Print the schema as a Mermaid diagram of tables and their relations.
    #[value(help = None)]
    Mermaid,
}

/// Splits a `--param` argument, written `NAME=VALUE` or `:NAME=VALUE`, into its name and its value.
fn parse_name_and_value(word: &str) -> Result<(String, String), &'static str> {
    let (name, value) = word.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim_start_matches(':').into(), value.into()))
}

/// Accepts an argument as SQL, unless it looks like a mistyped option. A lone `-` stands for stdin,
/// and an argument with a line break is SQL that may start with a `--` comment.
fn parse_sql_argument(word: &str) -> Result<String, &'static str> {
    let looks_like_option = word.starts_with('-') && word != "-" && !word.contains('\n');
    if looks_like_option {
        return Err("there is no such option");
    }
    Ok(word.into())
}
