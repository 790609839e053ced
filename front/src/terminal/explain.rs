//! `explain`: a query's plan.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::Plan;

use super::asking::call;
use crate::{
    calls::{Calls, read_reply},
    output::{Printed, SUCCESS, inert::inert},
};

pub async fn run(calls: &Calls, sql: &str) -> Result<Printed, String> {
    let plan: Plan = read_reply(&call(calls, Tool::ExplainQuery, json!({ "sql": sql })).await?)?;
    let text = plan.plan.iter().map(|step| inert(step) + "\n").collect();
    Ok(Printed { text, remarks: Vec::new(), status: SUCCESS })
}
