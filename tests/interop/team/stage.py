"""Starts programs on loopback in a scratch folder, and ends them."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

Word = str | Path | int


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def eventually(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            if holds():
                return
        time.sleep(0.05)
    raise AssertionError(f"never happened: {what}")


def listens(port: int) -> bool:
    with socket.create_connection(("127.0.0.1", port)):
        return True


def run(*words: Word, stdin: str = "") -> str:
    ran = subprocess.run([str(word) for word in words], input=stdin, stdout=subprocess.PIPE, text=True, timeout=120, check=False)
    assert ran.returncode == 0, f"{words[:3]} failed: {ran.stdout}"
    return ran.stdout


def calls_in(*logs: Path) -> list[dict[str, Any]]:
    records = (json.loads(line) for log in logs for line in log.read_text().splitlines())
    return [record for record in records if record["event"] == "call"]


class Stage(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def start(self, *words: Word, port: int | None = None) -> subprocess.Popen[bytes]:
        with (self.folder / "output").open("a") as output:
            process = subprocess.Popen([str(word) for word in words], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self.callback(process.wait)
        self.callback(process.terminate)
        if port is not None:
            eventually(f"{words[0]} listens", lambda: listens(port))
        return process

    def nginx(self, port: int, http_block: str) -> None:
        folder = self.folder / f"nginx-{port}"
        folders = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        # Root's default group may not exist. With no master process, nginx stays the user that it is.
        user = "user root root;" if os.geteuid() == 0 else ""
        main = f"{user} daemon off; master_process off; pid {folder}/pid; events {{}}"
        settings = self.write(f"{folder.name}/nginx.conf", f"{main} http {{ access_log off; {folders} {http_block} }}")
        self.start("nginx", "-e", "stderr", "-c", settings, port=port)
