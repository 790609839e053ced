"""The team service among real clients and servers, as docs/team.md sets it up: scenes.py BINARY"""

import getpass
import hashlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from contextlib import closing
from pathlib import Path

from stage import Stage, calls_in, eventually, free_port, listens, run

BINARY = Path(sys.argv[1])
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
OPEN_ROLE = 'version = 2\ndatabase.path = "data/shop.db"\ntables.orders.rows = "id > 0"\naccess.tables = "all"\n'
CUSTOMER_ROLE = """version = 2
database.path = "data/shop.db"
variables.customer.type = "integer"
tables.customers.rows = "id = :customer"
"""
TOKEN, TOKEN_LINE = subprocess.run([BINARY, "team", "token"], capture_output=True, text=True, check=True).stdout.splitlines()


def serve(stage: Stage, name: str, port: int, url: str, more: str = "", origins: str = "") -> subprocess.Popen[bytes]:
    stage.write(f"{name}/open.toml", OPEN_ROLE)
    stage.write(f"{name}/customer.toml", CUSTOMER_ROLE)
    team = f"""version = 1
listen = {{ http = "127.0.0.1:{port}", url = "{url}", origins = [{origins}] }}
audit.path = "audit.jsonl"
roles = {{ open.policy = "open.toml", customer.policy = "customer.toml" }}
{more}
[[callers]]
name = "script"
{TOKEN_LINE}
role = "open"
"""
    return stage.start(BINARY, "team", "serve", stage.write(f"{name}/team.toml", team), port=port)


def with_sample(stage: Stage, name: str) -> Path:
    (stage.folder / name / "data").mkdir(parents=True)
    return Path(shutil.copy(ROOT / "shop.db", stage.folder / name / "data"))


def rows(url: str, sql: str, token: str = TOKEN) -> object:
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "query_database", "arguments": {"sql": sql}}}
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(call).encode(), headers), timeout=60) as reply:
        result = json.load(reply)["result"]
    return result.get("structuredContent", {}).get("rows", result)


def behind_tls(stage: Stage, port: int, services: list[int]) -> None:
    """With the settings that the manual gives."""
    key, certificate = stage.folder / "tls.key", stage.folder / "tls.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-days", "1"]
    run("openssl", "req", "-quiet", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-keyout", key, "-out", certificate)
    os.environ.update(SSL_CERT_FILE=str(certificate), NODE_EXTRA_CA_CERTS=str(certificate))
    for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
        stage.callback(os.environ.pop, name)
    urllib.request.install_opener(urllib.request.build_opener())
    settings = (ROOT / "docs/team.md").read_text().split("```nginx\n")[1].split("```")[0]
    for old, new in [
        ("listen 443", f"listen 127.0.0.1:{port}"),
        ("/etc/ssl/data.pem", str(certificate)),
        ("/etc/ssl/data.key", str(key)),
        ("server 127.0.0.1:8731;", "".join(f"server 127.0.0.1:{service};" for service in services)),
    ]:
        assert old in settings
        settings = settings.replace(old, new)
    stage.nginx(port, settings)


def clients_and_an_issuer_behind_nginx(stage: Stage) -> None:
    proxy, port, issuer = free_port(), free_port(), free_port()
    url = f"https://localhost:{proxy}/mcp"
    stage.start("node", HERE / "issuer.js", issuer, url, port=issuer)
    with_sample(stage, "a")
    with urllib.request.urlopen(f"http://127.0.0.1:{issuer}/jwks") as keys:
        stage.write("a/jwks.json", keys.read().decode())
    oauth = f"""oauth = {{ issuer = "http://127.0.0.1:{issuer}", jwks_file = "jwks.json" }}
[[callers]]
claims.groups = "customers"
role = "customer"
set_from_claims.customer = "customer"
"""
    serve(stage, "a", port, url, oauth)
    behind_tls(stage, proxy, [port])
    run("node", HERE.parent / "typescript_clients.js", url, TOKEN)
    run(sys.executable, HERE.parent / "python_client.py", url, TOKEN)
    run("node", HERE / "oauth_client.js", url, f"http://127.0.0.1:{issuer}")
    log, wanted = stage.folder / "a/audit.jsonl", ["oauth:RS256", "oauth:ES256", "oauth:EdDSA"]
    eventually("each is cancelled", lambda: [call["caller"] for call in calls_in(log) if call["outcome"] == "cancelled"] == wanted)


def signing_in_and_new_keys(stage: Stage) -> None:
    """No client is given a scope, and the only entry requires one."""
    port, issuer_port = free_port(), free_port()
    url, issuer = f"http://127.0.0.1:{port}/mcp", f"http://127.0.0.1:{issuer_port}"
    with_sample(stage, "a")

    def start_issuer_and_fetch_keys() -> subprocess.Popen[bytes]:
        process = stage.start("node", HERE / "issuer.js", issuer_port, url, port=issuer_port)
        with urllib.request.urlopen(f"{issuer}/jwks") as keys:
            stage.write("a/next.json", keys.read().decode()).rename(stage.folder / "a/jwks.json")
        return process

    def token_signed_with(algorithm: str) -> str:
        form = f"grant_type=client_credentials&client_id={algorithm}&client_secret=secret&scope=sql:read&resource={url}"
        with urllib.request.urlopen(f"{issuer}/token", form.encode()) as reply:
            return str(json.load(reply)["access_token"])

    def sign_in_with_both_clients() -> None:
        run("node", HERE / "sign_in_client.js", url)
        run(sys.executable, HERE / "oauth_client.py", url, issuer)

    first_issuer = start_issuer_and_fetch_keys()
    oauth = f"""oauth = {{ issuer = "{issuer}", jwks_file = "jwks.json", scopes = ["sql:read"], log_claims = ["scope"] }}
[[callers]]
claims.scope = "sql:read"
role = "customer"
set_from_claims.customer = "customer"
"""
    serve(stage, "a", port, url, oauth)
    sign_in_with_both_clients()
    logged = [(call["caller"], call["claims"]) for call in calls_in(stage.folder / "a/audit.jsonl")]
    assert logged == [(caller, {"scope": "sql:read"}) for caller in ("oauth:alice", "oauth:RS256")], logged
    for algorithm in ("RS384", "RS512", "PS256", "PS384", "PS512", "ES384"):
        assert rows(url, "SELECT id FROM customers", token_signed_with(algorithm)) == [[7]], algorithm

    old_token = token_signed_with("RS256")
    first_issuer.terminate()
    first_issuer.wait()
    start_issuer_and_fetch_keys()
    eventually("the new keys are used", lambda: rows(url, "SELECT 1", token_signed_with("RS256")) == [[1]])
    sign_in_with_both_clients()
    try:
        rows(url, "SELECT 1", old_token)
    except urllib.error.HTTPError as refusal:
        assert refusal.code == 401
    else:
        raise AssertionError("a removed key's token was served")


def large_requests_behind_nginx(stage: Stage) -> None:
    proxy, ports, long_token = free_port(), {"a": free_port(), "b": free_port()}, "t" * 12_000
    url, long_hash = f"https://localhost:{proxy}/mcp", hashlib.sha256(long_token.encode()).hexdigest()
    for name, port in ports.items():
        with_sample(stage, name)
        serve(stage, name, port, url, f'[[callers]]\nname = "long"\ntoken_sha256 = "{long_hash}"\nrole = "open"')
    behind_tls(stage, proxy, list(ports.values()))
    for attempt in range(20):
        try:
            rows(url, " " * 1_000_000, f"expired-{attempt}")
        except urllib.error.HTTPError as refusal:
            assert refusal.code == 401, refusal
        else:
            raise AssertionError("a bad token was served")
    assert rows(url, "SELECT 1") == [[1]]
    assert rows(url, "SELECT 2", long_token) == [[2]]
    assert "upstream" not in (stage.folder / "output").read_text()


def prometheus(stage: Stage) -> None:
    port, metrics, web, alerts = free_port(), free_port(), free_port(), ROOT / "packaging/service/alerts.yml"
    url, team_file = f"http://127.0.0.1:{port}/mcp", stage.folder / "a/team.toml"
    with_sample(stage, "a")
    service = serve(stage, "a", port, url)
    assert rows(url, "SELECT 1") == [[1]]
    team_file.write_text(team_file.read_text().replace("listen = {", f'listen = {{ metrics = "127.0.0.1:{metrics}",'))
    service.send_signal(signal.SIGHUP)
    eventually("metrics are served", lambda: listens(metrics))
    with urllib.request.urlopen(f"http://127.0.0.1:{metrics}/metrics", timeout=60) as reply:
        run("promtool", "check", "metrics", stdin=reply.read().decode())
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(alerts)],
        "scrape_configs": [{"job_name": "shop-sql", "static_configs": [{"targets": [f"127.0.0.1:{metrics}"]}]}],
    }
    run("promtool", "check", "rules", alerts)
    config, storage = stage.write("prometheus.yml", json.dumps(settings)), stage.folder / "series"
    stage.start("prometheus", f"--config.file={config}", f"--storage.tsdb.path={storage}", f"--web.listen-address=127.0.0.1:{web}", port=web)

    def finds(expression: str) -> None:
        address = f"http://127.0.0.1:{web}/api/v1/query?query={urllib.parse.quote(expression)}"
        eventually(expression, lambda: json.load(urllib.request.urlopen(address, timeout=60))["data"]["result"])

    finds('shop_sql_calls_total{role="open",outcome="ok"} == 1')
    finds("histogram_quantile(0.5, shop_sql_call_seconds_bucket) > 0")
    for name in re.findall(r"shop_sql_\w+", alerts.read_text()):
        finds(name)
    team_file.write_text("not TOML")
    service.send_signal(signal.SIGHUP)
    finds('ALERTS{alertname="ShopSqlReloadFailed",alertstate="firing"}')


def conformance(stage: Stage) -> None:
    """The suite sends no token, so a proxy adds one. Its other scenarios need tools and features of its own example server."""
    proxy, port = free_port(), free_port()
    url = f"http://localhost:{proxy}/mcp"
    with_sample(stage, "a")
    serve(stage, "a", port, url, origins=f'"http://localhost:{proxy}"')
    passing = f'proxy_pass http://127.0.0.1:{port}; proxy_set_header Host $http_host; proxy_set_header Authorization "Bearer {TOKEN}";'
    stage.nginx(proxy, f"server {{ listen 127.0.0.1:{proxy}; location / {{ {passing} }} }}")
    for scenario in ("server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"):
        assert ", 0 failed" in run("npx", "conformance", "server", "--url", url, "--scenario", scenario)


def two_machines_beside_replicas(stage: Stage) -> None:
    primary, backup = with_sample(stage, "primary"), f"file://{stage.folder}/backup"
    owner = stage.enter_context(closing(sqlite3.connect(primary, isolation_level=None, timeout=60)))
    owner.execute("PRAGMA journal_mode = WAL")
    stage.start("litestream", "replicate", primary, backup)
    eventually("there is a backup", lambda: list((stage.folder / "backup").rglob("*.ltx")))
    proxy, ports = free_port(), {"a": free_port(), "b": free_port()}
    url, services = f"https://localhost:{proxy}/mcp", {}
    for name, port in ports.items():
        replica = stage.folder / name / "data/shop.db"
        replica.parent.mkdir(parents=True)
        stage.start("litestream", "restore", "-f", "-o", replica, backup)
        eventually("there is a replica", replica.exists)
        services[name] = serve(stage, name, port, url)
    behind_tls(stage, proxy, list(ports.values()))

    def sees_a_commit(amount: int) -> None:
        owner.execute("UPDATE orders SET total_amount = ? WHERE id = 1", [amount])
        eventually("the commit arrives", lambda: rows(url, "SELECT total_amount FROM orders WHERE id = 1") == [[amount]])

    sees_a_commit(1)
    sees_a_commit(2)
    (chosen,) = (name for name in services if calls_in(stage.folder / name / "audit.jsonl"))
    services[chosen].terminate()
    assert services[chosen].wait() == 0
    assert [rows(url, "SELECT count(*) FROM orders") for _ in range(20)] == [[[750]]] * 20
    sees_a_commit(3)


def rotation(stage: Stage) -> None:
    port = free_port()
    url, log = f"http://127.0.0.1:{port}/mcp", stage.folder / "a/audit.jsonl"
    with_sample(stage, "a")
    service = serve(stage, "a", port, url)
    packaged = (ROOT / "packaging/service/logrotate").read_text().replace("/var/log/shop-sql", str(log.parent))
    settings = re.sub(r"systemctl kill .*", f"kill -HUP {service.pid}", packaged.replace("su shop-sql shop-sql", ""))
    eventually("the log has a record", log.read_text)
    rotate = stage.start("logrotate", "--force", "--state", stage.folder / "state", stage.write("logrotate", settings))
    sent = 0
    while sent < 200 or rotate.poll() is None:
        assert rows(url, f"SELECT {sent}") == [[sent]]
        sent += 1
    service.terminate()
    assert rotate.wait() == 0 and service.wait() == 0
    parts = [log.with_suffix(".jsonl.1"), log]
    assert len(calls_in(*parts)) == sent
    run(BINARY, "audit", "verify", *parts)


def forced_command(stage: Stage) -> None:
    port, folder, log = free_port(), stage.folder, stage.folder / "audit.jsonl"
    for key in ("host", "caller"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    command = f"{BINARY} --policy {ROOT}/policy/shop-tenants.toml --set customer=7 --audit-log {log} --caller ssh:desk1"
    keys = stage.write("authorized_keys", f'restrict,command="{command}" {(folder / "caller.pub").read_text()}')
    settings = f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {keys}\nStrictModes no\nPidFile none\n"
    sshd, user = f"exec {shutil.which('sshd')} -D -e -f {stage.write('sshd_config', settings)}", getpass.getuser()
    if os.geteuid() == 0:
        # As root, sshd needs an account and a folder of its own. It gets them in mounts that only it sees.
        accounts, user = stage.write("passwd", "agent:*:0:0::/:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n"), "agent"
        mounts = f"mount --bind {accounts} /etc/passwd && mount -t tmpfs none /var && mkdir /var/empty"
        stage.start("unshare", "--mount", "sh", "-c", f"{mounts} && {sshd}", port=port)
    else:
        stage.start("sh", "-c", sshd, port=port)
    known = stage.write("known_hosts", f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "interop", "version": "1"}}
    query = {"name": "query_database", "arguments": {"sql": "SELECT id FROM customers"}}
    requests = [("initialize", hello), ("tools/call", query)]
    lines = "".join(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}) + "\n" for method, params in requests)
    ssh: list[str | Path] = ["ssh", "-T", "-F", "none", "-o", f"UserKnownHostsFile={known}", "-i", folder / "caller"]
    assert '"rows":[[7]]' in run(*ssh, "-p", port, f"{user}@127.0.0.1", "shop-sql-mcp --set customer=8", stdin=lines)
    assert [call["caller"] for call in calls_in(log)] == ["ssh:desk1"]


def sample_from_a_checkout(stage: Stage) -> None:
    port = free_port()
    stage.start("env", f"SERVER={BINARY}", ROOT / "scripts/serve-sample", port, port=port)
    printed = (stage.folder / "output").read_text().split("\n\n")[1]
    assert '"rows":[[750]]' in run("sh", "-c", printed + " --silent --noproxy '*'")


os.environ["no_proxy"] = "localhost,127.0.0.1"
for scene in (
    clients_and_an_issuer_behind_nginx,
    signing_in_and_new_keys,
    large_requests_behind_nginx,
    prometheus,
    conformance,
    two_machines_beside_replicas,
    rotation,
    forced_command,
    sample_from_a_checkout,
):
    with tempfile.TemporaryDirectory() as scratch, Stage(Path(scratch)) as own:
        try:
            scene(own)
        except BaseException:
            print((own.folder / "output").read_text()[-4000:], file=sys.stderr)
            raise
    print(f"Team, {scene.__name__.replace('_', ' ')}: ok")
