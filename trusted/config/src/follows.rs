//! The key `follows`, in each of the ways that it can be written.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "OneOrMore")]
pub struct Follows(pub Vec<Parent>);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parent {
    pub table: String,
    /// The child's own. Empty if the one declared key is meant.
    #[serde(default)]
    pub columns: Vec<String>,
}

/// What is kept beside a row filter into which `follows` has been written.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub stated_rows: Option<String>,
    /// The same filter, with each parent's own spelt out on its real table.
    pub spelt_out: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Written {
    Name(String),
    Whole(Parent),
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a table's name, { table = \"…\", columns = [\"…\"] }, or a list of those"
)]
enum OneOrMore {
    More(Vec<Written>),
    One(Written),
}

impl TryFrom<OneOrMore> for Follows {
    type Error = &'static str;

    fn try_from(written: OneOrMore) -> Result<Self, Self::Error> {
        let parent = |one| match one {
            Written::Name(table) => Parent { table, columns: Vec::new() },
            Written::Whole(parent) => parent,
        };
        match written {
            OneOrMore::More(all) if all.is_empty() => {
                Err("the list is empty, so it would let every row through")
            }
            OneOrMore::More(all) => Ok(Self(all.into_iter().map(parent).collect())),
            OneOrMore::One(one) => Ok(Self(vec![parent(one)])),
        }
    }
}
