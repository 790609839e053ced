//! The service's metrics, which the clerk keeps and encodes in Prometheus' text format.
//!
//! A label's value is a role's name, which comes from the monitor, or one of a fixed list of
//! outcomes. So not even a front that was taken over can put text of its own into the metrics.

use prometheus_client::{
    encoding::prometheus_text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use shop_sql_ipc::team::MonitorFigures;
use shop_sql_messages::failure::FailureCode;

use crate::clerk_link::FinishedCall;

/// The upper bounds, in seconds, of the buckets of the histogram of calls' durations.
const CALL_SECONDS_BUCKETS: [f64; 13] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

/// The names and the values of one series' labels.
type Labels<const COUNT: usize> = [(&'static str, String); COUNT];

/// The service's metrics. Each field's meaning is the text with which `new` registers it.
pub struct ServiceMetrics {
    registry: Registry,
    calls: Family<Labels<2>, Counter>,
    call_seconds: Family<Labels<1>, Histogram>,
    refusals: Counter,
    callers: Gauge,
    copy_bytes: Gauge,
    role_up: Family<Labels<1>, Gauge>,
    reload_ok: Gauge,
    log_ok: Gauge,
}

impl ServiceMetrics {
    /// Registers every metric, with nothing counted yet.
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("shop_sql"),
            calls: Family::default(),
            call_seconds: Family::new_with_constructor(|| Histogram::new(CALL_SECONDS_BUCKETS)),
            refusals: Counter::default(),
            callers: Gauge::default(),
            copy_bytes: Gauge::default(),
            role_up: Family::default(),
            reload_ok: Gauge::default(),
            log_ok: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("calls", "Tool calls that have ended", metrics.calls.clone());
        registry.register("call_seconds", "How long calls took", metrics.call_seconds.clone());
        registry.register("refusals", "Refused requests and connections", metrics.refusals.clone());
        registry.register("callers", "Callers that have a process", metrics.callers.clone());
        registry.register("copy_bytes", "Memory of all sealed copies", metrics.copy_bytes.clone());
        registry.register("role_up", "1 if the role can be served", metrics.role_up.clone());
        registry.register("reload_ok", "0 if the last reload failed", metrics.reload_ok.clone());
        registry.register("log_ok", "0 if the log cannot be written", metrics.log_ok.clone());
        metrics
    }

    /// Counts one call of a role. A call whose outcome is not a known one is not counted.
    pub fn count_call(&self, role_name: &str, call: FinishedCall) {
        let is_known_outcome = ["ok", "cancelled"].contains(&call.outcome.as_str())
            || FailureCode::ALL.iter().any(|code| code.name() == call.outcome);
        if !is_known_outcome {
            return;
        }
        let role = ("role", role_name.to_owned());
        self.calls.get_or_create(&[role.clone(), ("outcome", call.outcome)]).inc();
        self.call_seconds.get_or_create(&[role]).observe(call.duration.as_secs_f64());
    }

    /// Takes over the monitor's figures. A role that the team file has lost is neither up nor down.
    pub fn set_monitor_figures(&self, figures: MonitorFigures) {
        self.refusals.inc_by(figures.refusals.saturating_sub(self.refusals.get()));
        self.callers.set(figures.callers.try_into().unwrap_or(i64::MAX));
        self.copy_bytes.set(figures.copy_bytes.try_into().unwrap_or(i64::MAX));
        self.reload_ok.set(figures.reload_ok.into());
        self.role_up.clear();
        for (role_name, is_up) in figures.roles_up {
            self.role_up.get_or_create(&[("role", role_name)]).set(is_up.into());
        }
    }

    /// Returns all the metrics in Prometheus' text format.
    pub fn encode(&self, log_is_writable: bool) -> String {
        self.log_ok.set(log_is_writable.into());
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_front_cannot_choose_a_label_and_a_roles_name_stays_text() {
        let metrics = ServiceMetrics::new();
        for outcome in ["ok", "a stored value"] {
            let call = FinishedCall { outcome: outcome.into(), duration: Duration::ZERO };
            metrics.count_call("a\"b\n", call);
        }
        let text = metrics.encode(true);
        assert!(text.contains(r#"shop_sql_calls_total{role="a\"b\n",outcome="ok"} 1"#), "{text}");
        assert!(!text.contains("a stored value"), "{text}");
    }
}
