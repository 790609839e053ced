//! Reads a request's `Accept` headers, as RFC 9110, section 12.5.1, defines them.

use hyper::{HeaderMap, header::ACCEPT};

/// Returns whether the client takes JSON. The most specific range that covers JSON decides, and a
/// client that names no range takes anything.
pub fn accepts_json(headers: &HeaderMap) -> bool {
    if media_ranges(headers).next().is_none() {
        return true;
    }
    ["application/json", "application/*", "*/*"]
        .into_iter()
        .find_map(|range| verdict_on_range(headers, range))
        .unwrap_or(false)
}

/// Returns whether the client asks for server-sent events by name. A wildcard does not count, since
/// a client that sends only `*/*` seldom knows how to read them.
pub fn asks_for_event_stream(headers: &HeaderMap) -> bool {
    verdict_on_range(headers, "text/event-stream") == Some(true)
}

/// Iterates over the entries of all `Accept` headers, each with its parameters.
fn media_ranges(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).filter(|entry| !entry.trim_ascii().is_empty())
}

/// Returns whether the client allows `range` or rules it out with `q=0`, or `None` if it does not
/// name that range.
fn verdict_on_range(headers: &HeaderMap, range: &str) -> Option<bool> {
    for entry in media_ranges(headers) {
        let (name, parameters) = entry.split_once(';').unwrap_or((entry, ""));
        if name.trim_ascii().eq_ignore_ascii_case(range) {
            return Some(!parameters.split(';').any(is_zero_weight));
        }
    }
    None
}

/// Returns whether a media range's parameter is `q=0`, in any of its spellings.
fn is_zero_weight(parameter: &str) -> bool {
    let Some((name, value)) = parameter.trim_ascii().split_once('=') else { return false };
    name.eq_ignore_ascii_case("q") && value.parse() == Ok(0.0)
}
