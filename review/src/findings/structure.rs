//! The findings that follow from the plan and the schema alone.

use shop_sql_config::TableAccess;
use shop_sql_messages::findings::FindingId;
use shop_sql_rules::plan::{Entry, Exposure};
use shop_sql_sqlite::catalog::Kind;

use super::examiner::{Examiner, Place};

impl Examiner<'_> {
    pub fn unexpectedly_hidden(&mut self) {
        for (name, _) in self.policy.tables.iter().filter(|(_, rules)| !rules.hidden) {
            if let Some(Entry { name, exposure: Exposure::Hidden(reason), .. }) =
                self.plan.entry(name)
            {
                let risk = format!("cannot be shown: {reason}");
                let cure =
                    "Show what it needs, define it anew under [views], or say hidden = true.";
                self.report(FindingId::UnexpectedlyHidden, Place::table(name, &[]), risk, cure);
            }
        }
    }

    pub fn open_to_new(&mut self) {
        if !self.policy.restricts_data() {
            return;
        }
        if self.policy.table_access() == TableAccess::All {
            let risk = "stands for any table that is added later, which would be visible";
            self.report(
                FindingId::OpenToNew,
                Place::table("*", &[]),
                risk,
                "Set access.tables = \"listed\".",
            );
        }
        for (name, _) in self.policy.tables.iter().filter(|(_, rules)| rules.columns.is_none()) {
            if let Some(entry) =
                self.plan.entry(name).filter(|entry| entry.is_shown() && entry.kind == Kind::Table)
            {
                let cure = "List the visible ones in `columns`.";
                self.report(
                    FindingId::OpenToNew,
                    Place::table(&entry.name, &[]),
                    "would show any column that is added later",
                    cure,
                );
            }
        }
    }
}
