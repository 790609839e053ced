//! The mistakes that people make in a policy that fits. This reads the real tables, so it runs only
//! for a reviewer, and nothing that it finds quotes a value.

mod children;
mod examiner;
mod keys;
mod negation;
mod rows;
mod rules;
mod structure;
mod triggers;
mod values;
mod views;

use shop_sql_messages::findings::Findings;
use shop_sql_session::RealData;
use shop_sql_sqlite::error::Result;

use self::examiner::Examiner;
use crate::related::Related;

pub fn findings(real: RealData) -> Result<Findings> {
    let (mut examiner, related) = (Examiner::new(real), Related::in_database(real)?);
    for entry in real.plan.shown() {
        examiner.sensitive_columns(entry)?;
        examiner.weak_masks(entry)?;
        examiner.idle_filter(entry)?;
        examiner.rules_that_read_restricted(entry);
        examiner.view_on_masked(entry);
        examiner.bypassed_view(entry)?;
        examiner.bypassed_filter(entry);
        examiner.star_in_view(entry);
        examiner.small_group(entry)?;
    }
    examiner.unfiltered_children(&related);
    examiner.keys_withheld_on_one_side(&related)?;
    examiner.shared_pseudonyms(&related);
    examiner.bare_outer_names();
    examiner.copies_by_triggers();
    examiner.unexpectedly_hidden();
    examiner.open_to_new();
    let mut findings = examiner.finish();
    for finding in &mut findings.found {
        finding.key = real.policy.key_in_file(finding.key.clone());
    }
    Ok(findings)
}
