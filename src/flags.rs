//! The flags and subcommands. Their doc comments are the `--help` text.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Lets an agent query a SQLite database over MCP, with the kernel forbidding every write.
///
/// Without a command, it serves MCP on stdin and stdout.
#[derive(Debug, Parser)]
#[command(name = "shop-sql-mcp", version)]
pub struct Options {
    /// The database [default: DATABASE_PATH, SHOP_DB_PATH, the policy's, or the sample shop]
    #[arg(long, global = true, value_name = "PATH")]
    pub db: Option<PathBuf>,
    /// A TOML file that sets limits and what the agent may see
    #[arg(long, global = true, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Append a line of JSON for each call to this file
    #[arg(long, global = true, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// Give one of the policy's variables its value
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// Give pages of rows the keys that an earlier server gave them
    #[arg(long, global = true, value_name = "SERVER")]
    pub compat: Option<Compat>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Compat {
    ShopMcp,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run one query, as the agent would
    Query(QueryFlags),
    /// Show the tables that the agent sees, or one of them in full
    Schema {
        /// The table or view to describe
        table: Option<String>,
    },
    /// Review the policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Examine an audit log
    #[command(subcommand)]
    Audit(AuditCommand),
    /// Prove the sandbox on this kernel, using scratch files
    Verify {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, Args)]
pub struct QueryFlags {
    /// One SELECT, WITH … SELECT or VALUES
    // SQL may start with a `--` comment.
    #[arg(allow_hyphen_values = true, value_parser = unless_an_option)]
    pub sql: String,
    /// How to print the rows
    #[arg(long, default_value = "table")]
    pub format: Format,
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
    Init,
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
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write all that the agent can see to stdout, as a SQLite file
    Export,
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
    Csv,
}

fn unless_an_option(word: &str) -> Result<String, &'static str> {
    if word.starts_with('-') && !word.contains('\n') {
        Err("there is no such option")
    } else {
        Ok(word.into())
    }
}
