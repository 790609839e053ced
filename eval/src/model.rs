//! The Anthropic Messages API, as version 2.25 of the `anthropic` Python package speaks it.

use std::{thread::sleep, time::Duration};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

const API_VERSION: &str = "2026-10-21";
const MAX_OUTPUT_TOKENS: u32 = 8192;
const MAX_RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
const REQUEST_TIME: Duration = Duration::from_secs(600);

pub struct Model {
    agent: ureq::Agent,
    url: String,
    key: String,
    name: String,
}

#[derive(Deserialize)]
pub struct Message {
    /// Kept whole, since thinking blocks must be sent back unchanged.
    pub content: Vec<Value>,
    pub stop_reason: Option<String>,
    pub usage: Usage,
}

#[derive(Deserialize)]
pub struct Usage {
    /// The API counts the input that it has cached apart from this.
    pub input_tokens: u64,
    pub cache_creation_input_tokens: Option<u64>,
    pub cache_read_input_tokens: Option<u64>,
    pub output_tokens: u64,
}

impl Model {
    pub fn new(base_url: &str, key: String, name: String) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        let agent = config.timeout_global(Some(REQUEST_TIME)).build().into();
        Self { agent, url: format!("{}/v1/messages", base_url.trim_end_matches('/')), key, name }
    }

    pub fn reply(&self, system: &str, tools: &[Value], messages: &[Value]) -> Result<Message> {
        let request = json!({
            "model": self.name, "max_tokens": MAX_OUTPUT_TOKENS, "system": system, "tools": tools, "messages": messages,
        });
        let mut retries = 0;
        loop {
            let (cause, asked_pause) = match self.post(&request.to_string()) {
                Ok((200, _, body)) => {
                    return serde_json::from_str(&body).context("the API's reply is not a message");
                }
                // Overload is 529.
                Ok((status @ (408 | 409 | 429 | 500..), pause, body)) => {
                    (anyhow!("HTTP {status}: {body:.300}"), pause)
                }
                Ok((status, _, body)) => return Err(anyhow!("HTTP {status}: {body:.300}")),
                Err(cause) => (cause.into(), None),
            };
            if retries == MAX_RETRIES {
                return Err(cause.context(format!("gave up after {MAX_RETRIES} retries")));
            }
            sleep(asked_pause.unwrap_or(FIRST_PAUSE * (1 << retries)).min(MAX_PAUSE));
            retries += 1;
        }
    }

    /// The status, how long the API asks to be left alone, and the body.
    fn post(&self, body: &str) -> Result<(u16, Option<Duration>, String), ureq::Error> {
        let request = self
            .agent
            .post(&self.url)
            .header("anthropic-version", API_VERSION)
            .content_type("application/json");
        // The package sends the first; a gateway made for its earlier versions reads the second.
        let request = request
            .header("authorization", format!("Bearer {}", self.key))
            .header("x-api-key", &self.key);
        let mut response = request.send(body)?;
        let seconds = response
            .headers()
            .get("retry-after")
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let pause = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok((response.status().as_u16(), pause, response.body_mut().read_to_string()?))
    }
}
