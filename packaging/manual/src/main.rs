//! Writes the manual pages and shell completions from the server's own flags. It is a program apart, so
//! that the server carries neither generator.

#[allow(dead_code, reason = "only the definitions are read here")]
#[path = "../../../src/flags/lib.rs"]
mod flags;

use std::{fs, io, path::PathBuf};

use clap::{Command, CommandFactory, Parser};
use clap_complete::Shell;

const FURTHER_READING: &str = "The README and the docs folder explain the tools, policy files, the audit log and the \
    exit statuses. The Debian package puts them in /usr/share/doc/shop-sql-mcp.";

#[derive(Parser)]
struct Arguments {
    /// The server's version
    version: String,
    /// Where to make the folders `man` and `completions`
    folder: PathBuf,
}

fn main() -> io::Result<()> {
    let Arguments { version, folder } = Arguments::parse();
    let mut command =
        flags::CommandLine::command().version(version).after_long_help(FURTHER_READING);

    let man = folder.join("man");
    fs::create_dir_all(&man)?;
    clap_mangen::generate_to(command.clone(), man)?;

    let completions = folder.join("completions");
    fs::create_dir_all(&completions)?;
    fs::write(completions.join("shop-sql-mcp.bash"), for_bash(command.clone()))?;
    for shell in [Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut command, "shop-sql-mcp", &completions)?;
    }
    Ok(())
}

/// With a hyphen in the program's name, clap_complete 4.6 completes nothing after a subcommand.
fn for_bash(mut command: Command) -> String {
    let mut script = Vec::new();
    clap_complete::generate(Shell::Bash, &mut command, "shop_sql_mcp", &mut script);
    // Only the lines that register the completion end in the name.
    String::from_utf8_lossy(&script).replace(" shop_sql_mcp\n", " shop-sql-mcp\n")
}
