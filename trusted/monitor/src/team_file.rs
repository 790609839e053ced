//! The team file as the operator writes it in TOML, and the checks that need no other file.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use http::{Uri, uri::Authority};
use serde::Deserialize;
use serde_json::{Map, Value};
use shop_sql_ipc::team::HttpEndpoint;

/// The size of the largest team file, or file of OAuth keys, that the monitor reads.
const MAX_CONFIG_FILE_BYTES: u64 = 4 << 20;

/// The highest value that the team file may give to `limits.callers`.
const MAX_CALLERS_LIMIT: usize = 10_000;

/// The whole team file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TeamFile {
    /// The version of the file's format. `parse` checks it before it reads the other keys.
    #[serde(rename = "version")]
    _version: u64,
    /// The `[listen]` section: where callers connect.
    pub listen: ListenSection,
    /// The `[oauth]` section, if the service accepts signed tokens.
    pub oauth: Option<OAuthSection>,
    /// The `[audit]` section: the team's audit log and its key.
    #[serde(default)]
    pub audit: TeamAuditSection,
    /// The `[limits]` section: the bounds on the whole service.
    #[serde(default)]
    limits: TeamLimits,
    /// The `[roles.NAME]` sections, by the role's name.
    #[serde(default)]
    pub roles: BTreeMap<String, RoleSection>,
    /// The `[[callers]]` entries, in the order in which they are tried.
    #[serde(default)]
    pub callers: Vec<CallerSection>,
}

/// The team file's `[listen]` section, which says where callers connect.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Listen")]
pub struct ListenSection {
    /// The path of the Unix socket to listen on.
    pub socket: Option<PathBuf>,
    /// The IP address and port on which to listen for HTTP.
    http: Option<String>,
    /// The URL that HTTP clients use, if a proxy makes it differ from the listening address.
    url: Option<String>,
    /// The web origins whose pages may send requests from a browser.
    #[serde(default)]
    origins: Vec<String>,
    /// Further values of the `Host` header that are accepted, beside that of the URL.
    #[serde(default)]
    hosts: Vec<String>,
    /// The IP address and port on which to serve metrics.
    metrics: Option<String>,
}

/// The team file's `[oauth]` section, which says whose signed tokens the service accepts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct OAuth")]
pub struct OAuthSection {
    /// The value that a token's `iss` claim must have.
    pub issuer: String,
    /// The path of the file with the issuer's public keys, as a JSON Web Key Set.
    pub jwks_file: PathBuf,
    /// The value that a token's `aud` claim must have. The default is the service's URL.
    pub audience: Option<String>,
    /// The scopes that a client is told to ask the issuer for.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The names of the claims that are copied into each record of a call.
    #[serde(default)]
    pub log_claims: Vec<String>,
}

/// The team file's `[audit]` section, which names the audit log and its key.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Audit")]
pub struct TeamAuditSection {
    /// The path of the audit log, or `-` for stdout. Without a path, the service logs nothing.
    pub path: Option<PathBuf>,
    /// The path of the secret key that authenticates the audit log's records.
    pub key_file: Option<PathBuf>,
}

impl TeamAuditSection {
    /// Returns whether the audit log is the service's stdout.
    pub fn logs_to_stdout(&self) -> bool {
        self.path.as_deref().is_some_and(|path| path.as_os_str() == "-")
    }

    /// Returns the path of the audit log's file, unless there is no log or the log is stdout.
    pub fn log_file(&self) -> Option<&Path> {
        if self.logs_to_stdout() { None } else { self.path.as_deref() }
    }
}

/// The team file's `[limits]` section, which bounds what the whole service uses.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Limits")]
pub struct TeamLimits {
    /// The most front processes, each serving one caller, that may run at once.
    pub callers: usize,
    /// The most memory, in MiB, that all sealed copies of databases may take together.
    pub copies_mib: u64,
    /// The number of seconds after which an unused HTTP front, or an unused supervisor, is ended.
    pub idle_seconds: u64,
    /// The most audit records, in MiB, that one caller may cause in a day.
    pub log_mib: u64,
}

impl Default for TeamLimits {
    fn default() -> Self {
        Self { callers: 256, copies_mib: 4096, idle_seconds: 600, log_mib: 256 }
    }
}

/// One `[roles.NAME]` section of the team file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct RoleKeys")]
pub struct RoleSection {
    /// The path of the role's policy file.
    pub policy: PathBuf,
}

/// One `[[callers]]` entry of the team file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct CallerKeys")]
pub struct CallerSection {
    /// The Unix user whom the entry matches.
    pub user: Option<String>,
    /// The Unix group whose members the entry matches.
    pub group: Option<String>,
    /// The name that the audit log gives to the holder of the entry's bearer token.
    pub name: Option<String>,
    /// The SHA-256 hash, in hexadecimal, of the bearer token that the entry matches.
    pub token_sha256: Option<String>,
    /// The claims that a signed token must have for the entry to match it.
    pub claims: Option<Map<String, Value>>,
    /// The name of the role that a matching caller gets.
    pub role: Option<String>,
    /// Whether a matching caller is refused, in place of getting a role.
    #[serde(default)]
    pub deny: bool,
    /// The UTC day from which the entry refuses its callers.
    pub expires: Option<toml::Value>,
    /// Fixed values for the policy's variables, by the variable's name.
    #[serde(default)]
    pub set: BTreeMap<String, Value>,
    /// For each variable that gets its value from a signed token, the name of the claim to read.
    #[serde(default)]
    pub set_from_claims: BTreeMap<String, String>,
}

/// Where the team service listens for HTTP, and which requests it accepts there.
#[derive(Clone, PartialEq)]
pub struct HttpListenConfig {
    /// The IP address and port of the listening socket.
    pub address: SocketAddr,
    /// The service's public URL, and the `Host` and `Origin` headers that it accepts.
    pub endpoint: HttpEndpoint,
}

/// Reads a whole text file, and fails if the file is longer than `MAX_CONFIG_FILE_BYTES`.
pub fn read_config_file(path: &Path) -> Result<String, String> {
    let cannot_read = |cause| format!("cannot read {}: {cause}", path.display());
    let file = File::open(path).map_err(cannot_read)?;
    let mut text = String::new();
    let length =
        file.take(MAX_CONFIG_FILE_BYTES + 1).read_to_string(&mut text).map_err(cannot_read)?;
    if length as u64 > MAX_CONFIG_FILE_BYTES {
        let max_mib = MAX_CONFIG_FILE_BYTES >> 20;
        return Err(format!("{} is longer than the limit of {max_mib} MiB.", path.display()));
    }
    Ok(text)
}

/// Words a TOML error with the number of its line in `text`. The line itself is never quoted, since
/// someone may have pasted a token into it.
fn describe_toml_error(text: &str, error: &toml::de::Error) -> String {
    let offset = error.span().map_or(0, |span| span.start);
    let line_breaks_before = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    format!("line {}: {}", line_breaks_before + 1, error.message())
}

impl TeamFile {
    /// Parses the text of a team file, and checks its version.
    pub fn parse(text: &str) -> Result<Self, String> {
        // The version is checked first, since a later version's keys would be reported as typos.
        let untyped: Value =
            toml::from_str(text).map_err(|error| describe_toml_error(text, &error))?;
        if untyped["version"] != 1 {
            return Err(
                "the file must start with `version = 1`, the format that this release reads."
                    .into(),
            );
        }
        toml::from_str(text).map_err(|error| describe_toml_error(text, &error))
    }

    /// Checks the `[limits]` section, and returns it.
    pub fn checked_limits(&self) -> Result<TeamLimits, String> {
        let TeamLimits { callers, copies_mib, idle_seconds, log_mib } = self.limits;
        let has_zero_limit = callers == 0 || copies_mib == 0 || idle_seconds == 0 || log_mib == 0;
        if has_zero_limit || callers > MAX_CALLERS_LIMIT {
            return Err("limits: each must be at least 1, and callers at most 10000.".into());
        }
        Ok(self.limits)
    }

    /// Checks the team file's settings for HTTP, and returns them. Returns `None` if the file does
    /// not ask for HTTP.
    pub fn http_listen_config(&self) -> Result<Option<HttpListenConfig>, String> {
        let listen = &self.listen;
        let Some(written_address) = &listen.http else {
            if listen.socket.is_none() {
                return Err("listen: give socket, http or both.".into());
            }
            if listen.url.is_some() || !listen.origins.is_empty() || self.oauth.is_some() {
                return Err("listen.url, listen.origins and oauth need listen.http.".into());
            }
            if !listen.hosts.is_empty() {
                return Err("listen.hosts: it needs listen.http.".into());
            }
            return Ok(None);
        };
        let address = parse_listening_address(written_address)
            .ok_or("listen.http: give an IP address and a port, as in 127.0.0.1:8731.")?;
        let url = listen.url.clone().unwrap_or(format!("http://{address}/mcp"));
        let parsed_url = WebUrl::parse(&url)
            .ok_or("listen.url: write it as in https://data.example.com/mcp.")?;
        if parsed_url.uri.scheme_str() != Some("https") && !address.ip().is_loopback() {
            return Err("listen.http: tokens would cross the network in the clear. Listen on 127.0.0.1, or put a proxy that does TLS \
                 in front and give its https address as listen.url."
                .into());
        }
        let endpoint = HttpEndpoint {
            url,
            allowed_hosts: listen.allowed_hosts(&parsed_url)?,
            allowed_origins: listen.allowed_origins()?,
            oauth_issuer: self.oauth.as_ref().map(|oauth| oauth.issuer.clone()),
            oauth_scopes: self.oauth.iter().flat_map(|oauth| oauth.scopes.clone()).collect(),
        };
        Ok(Some(HttpListenConfig { address, endpoint }))
    }
}

/// Parses an IP address with a port. Port 0 is refused, since nobody would know which port it is.
fn parse_listening_address(written: &str) -> Option<SocketAddr> {
    written.parse::<SocketAddr>().ok().filter(|address| address.port() != 0)
}

impl ListenSection {
    /// Checks `listen.metrics`, and returns the address on which metrics are served, if they are.
    pub fn metrics_address(&self) -> Result<Option<SocketAddr>, String> {
        let Some(written) = &self.metrics else { return Ok(None) };
        let address = parse_listening_address(written)
            .ok_or("listen.metrics: give an IP address and a port, as in 127.0.0.1:9731.")?;
        if self.http.as_deref().and_then(parse_listening_address) == Some(address) {
            return Err("listen.metrics: give another port than that of listen.http.".into());
        }
        Ok(Some(address))
    }

    /// Lists the values of the `Host` header with which a client may ask for the service's `url`.
    fn allowed_hosts(&self, url: &WebUrl) -> Result<Vec<String>, String> {
        let host = url.uri.host().unwrap_or_default();
        let port = url.port();
        let mut hosts = vec![format!("{host}:{port}")];
        if port == url.default_port {
            hosts.push(host.to_owned());
        }
        if self.url.is_none() {
            hosts.push(format!("localhost:{port}"));
        }
        for written in &self.hosts {
            if !is_host_and_port(written) {
                return Err("listen.hosts: write each as a client sends it, as in \
                            host.docker.internal:8731, with no scheme, path or wildcard."
                    .into());
            }
            hosts.push(written.clone());
        }
        Ok(hosts)
    }

    /// Returns `listen.origins` in the form in which a browser sends the `Origin` header.
    fn allowed_origins(&self) -> Result<Vec<String>, String> {
        let mut origins = Vec::new();
        for written in &self.origins {
            let origin = normalize_origin(written).ok_or(
                "listen.origins: write each as in https://chat.example.com, with no path.",
            )?;
            origins.push(origin);
        }
        Ok(origins)
    }
}

/// Returns whether `text` is one host's name or address, with or without a port.
fn is_host_and_port(text: &str) -> bool {
    let Ok(authority) = text.parse::<Authority>() else { return false };
    let has_valid_port_or_none = authority.port_u16().is_some() || authority.host() == text;
    has_valid_port_or_none && !authority.host().is_empty() && !text.contains(['@', '*', ','])
}

/// Rewrites an origin of any scheme as a browser sends it: with no final slash, and without the
/// scheme's default port. Returns `None` if the text is not just a scheme, a host and a port.
fn normalize_origin(written: &str) -> Option<String> {
    let origin = written.strip_suffix('/').unwrap_or(written).to_ascii_lowercase();
    let (scheme, host_and_port) = origin.split_once("://")?;
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter));
    if !is_scheme || !is_host_and_port(host_and_port) {
        return None;
    }
    let without_default_port = match scheme {
        "http" => origin.strip_suffix(":80"),
        "https" => origin.strip_suffix(":443"),
        _ => None,
    };
    Some(without_default_port.unwrap_or(&origin).to_owned())
}

/// A parsed HTTP or HTTPS URL from the team file.
struct WebUrl {
    /// The URL's scheme, host, port and path.
    uri: Uri,
    /// The port that the URL's scheme implies: 80 for HTTP, and 443 for HTTPS.
    default_port: u16,
}

impl WebUrl {
    /// Parses an HTTP or HTTPS URL that has no query, fragment, user or wildcard. Quotes and
    /// backslashes are refused too, since the URL goes into a quoted string in an HTTP header.
    fn parse(text: &str) -> Option<Self> {
        if !text.is_ascii() || text.contains(['"', '\\', '?', '#', '@', '*']) {
            return None;
        }
        let uri: Uri = text.parse().ok()?;
        let default_port = match uri.scheme_str()? {
            "http" => 80,
            "https" => 443,
            _ => return None,
        };
        Some(Self { uri, default_port })
    }

    /// Returns the port that the URL gives, or else its scheme's default port.
    fn port(&self) -> u16 {
        self.uri.port_u16().unwrap_or(self.default_port)
    }
}
