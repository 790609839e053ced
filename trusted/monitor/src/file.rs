//! The team file as it is written.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use http::Uri;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::messages::Door;

const MAX_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TeamFile {
    #[serde(rename = "version")]
    _version: u64,
    pub listen: Listen,
    pub oauth: Option<OAuth>,
    #[serde(default)]
    pub audit: Audit,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub roles: BTreeMap<String, RoleKeys>,
    #[serde(default)]
    pub callers: Vec<CallerKeys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listen {
    pub socket: Option<PathBuf>,
    http: Option<String>,
    url: Option<String>,
    #[serde(default)]
    origins: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    pub issuer: String,
    pub jwks_file: PathBuf,
    pub audience: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    pub path: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub callers: usize,
    pub copies_mib: u64,
    pub idle_seconds: u64,
    pub log_mib: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { callers: 256, copies_mib: 4096, idle_seconds: 600, log_mib: 256 }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleKeys {
    pub policy: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallerKeys {
    pub user: Option<String>,
    pub group: Option<String>,
    pub name: Option<String>,
    pub token_sha256: Option<String>,
    pub claims: Option<Map<String, Value>>,
    pub role: String,
    #[serde(default)]
    pub set: BTreeMap<String, Value>,
    #[serde(default)]
    pub set_from_claims: BTreeMap<String, String>,
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 <= MAX_BYTES => Ok(text),
        Ok(_) => {
            Err(format!("{} is longer than the limit of {} MiB.", path.display(), MAX_BYTES >> 20))
        }
        Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
    }
}

impl TeamFile {
    /// An error never quotes its line, in which someone may have pasted a token.
    pub fn parse(text: &str) -> Result<Self, String> {
        let located = |error: toml::de::Error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            format!(
                "line {}: {}",
                1 + before.filter(|&byte| byte == b'\n').count(),
                error.message()
            )
        };
        // First, since a later version's keys would otherwise be reported as typos.
        if toml::from_str::<Value>(text).map_err(located)?["version"] != 1 {
            return Err(
                "the file must start with `version = 1`, the format that this release reads."
                    .into(),
            );
        }
        let file: Self = toml::from_str(text).map_err(located)?;
        let Limits { callers, copies_mib, idle_seconds, log_mib } = file.limits;
        if file.listen.socket.is_none() && file.listen.http.is_none() {
            Err("listen: give socket, http or both.".into())
        } else if file.audit.key_file.is_some() && file.audit.path.is_none() {
            Err("audit.key_file: it needs audit.path.".into())
        } else if !(1..=10_000).contains(&callers)
            || [copies_mib, idle_seconds, log_mib].contains(&0)
        {
            Err("limits: each must be at least 1, and callers at most 10000.".into())
        } else {
            Ok(file)
        }
    }

    /// None if HTTP is not served.
    pub fn http(&self) -> Result<Option<(SocketAddr, Door)>, String> {
        let Listen { http, url, origins, .. } = &self.listen;
        let Some(address) = http else {
            let is_idle = url.is_some() || !origins.is_empty() || self.oauth.is_some();
            return if is_idle {
                Err("listen.url, listen.origins and oauth need listen.http.".into())
            } else {
                Ok(None)
            };
        };
        let address = address.parse().ok().filter(|address: &SocketAddr| address.port() != 0);
        let address =
            address.ok_or("listen.http: give an IP address and a port, as in 127.0.0.1:8731.")?;
        let url = url.clone().unwrap_or(format!("http://{address}/mcp"));
        let (uri, usual_port) =
            web_address(&url).ok_or("listen.url: write it as in https://data.example.com/mcp.")?;
        if uri.scheme_str() != Some("https") && !address.ip().is_loopback() {
            return Err("listen.http: tokens would cross the network in the clear. Listen on 127.0.0.1, or put a proxy that does TLS \
                 in front and give its https address as listen.url."
                .into());
        }
        let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(usual_port));
        let mut hosts = vec![format!("{host}:{port}")];
        hosts.extend((port == usual_port).then(|| host.into()));
        hosts.extend(self.listen.url.is_none().then(|| format!("localhost:{port}")));
        let origin = |written: &String| {
            let (uri, usual_port) = web_address(written).filter(|(uri, _)| uri.path() == "/")?;
            let port =
                uri.port_u16().filter(|&port| port != usual_port).map(|port| format!(":{port}"));
            Some(format!("{}://{}{}", uri.scheme_str()?, uri.host()?, port.unwrap_or_default()))
        };
        let origins = origins.iter().map(origin).collect::<Option<_>>();
        let origins = origins
            .ok_or("listen.origins: write each as in https://chat.example.com, with no path.")?;
        let issuer = self.oauth.as_ref().map(|oauth| oauth.issuer.clone());
        Ok(Some((address, Door { url, hosts, origins, issuer })))
    }
}

/// Also its scheme's usual port. The URL goes into a header's quoted string, so it may hold no quote.
fn web_address(text: &str) -> Option<(Uri, u16)> {
    let uri: Uri = text
        .parse()
        .ok()
        .filter(|_| text.is_ascii() && !text.contains(['"', '\\', '?', '#', '@', '*']))?;
    let usual_port = [("http", 80), ("https", 443)]
        .into_iter()
        .find(|(scheme, _)| uri.scheme_str() == Some(scheme))?
        .1;
    Some((uri, usual_port))
}
