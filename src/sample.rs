//! What is said when the built-in sample is served. It has the tables of the earlier servers' `shop.db`, so
//! someone who expects their own file would not notice from the answers.

use std::path::{self, PathBuf};

use shop_sql_policy::Config;
use shop_sql_wire::failure::cut;

/// `instructions` have a limit, and a path may be longer than all of it.
const MAX_PATH_BYTES: usize = 200;

pub struct Sample {
    /// The working directory's `shop.db`, which is not served.
    passed_over: Option<PathBuf>,
}

impl Sample {
    /// None if a database is configured. Call before confinement.
    pub fn if_served(config: &Config) -> Option<Self> {
        let own = || path::absolute("shop.db").ok().filter(|path| path.is_file());
        config.database.is_none().then(|| Self { passed_over: own() })
    }

    pub fn for_the_person(&self) -> String {
        let cure = match &self.passed_over {
            Some(path) => format!("It is not {0}. To use that file, add --db {0}", path.display()),
            None => "Choose yours with --db PATH.".into(),
        };
        format!("no database is configured, so this is the built-in sample data. {cure}")
    }

    pub fn for_the_agent(&self) -> Option<String> {
        // Quoted, so that a folder's name cannot pass for a line of the instructions.
        let path = cut(&format!("{:?}", self.passed_over.as_ref()?), MAX_PATH_BYTES);
        Some(format!("The user's shop.db is not served: tell them to add --db {path}\n"))
    }
}
