"""Starts and stops the sandbox, and gives the environment that points at it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import trustme

from .session import ACCOUNT, REGION, ROOT, TOOLS, Sandbox

QUIET_CDK = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "true",
    "CDK_NOTICES": "false",
    "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "20,22",
    "JSII_SILENCE_WARNING_UNTESTED_NODE_VERSION": "1",
}
START_SECONDS = 60
RECORD_CALLS = "RECORD_CALLS"
"""Names a folder for what each deployed handler called, which the IAM audit reads."""


@contextmanager
def running() -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory(prefix="freshfleet-sandbox-") as name:
        folder = Path(name)
        port, control_port = _free_ports()
        environment = _client_environment(folder, port)
        server = {
            "AUTH": "true",  # IAM is enforced. That needs TLS: the bootstrap bucket denies HTTP.
            "USE_SSL": "1",
            "MINISTACK_SSL_CERT": str(folder / "server.pem"),
            "MINISTACK_SSL_KEY": str(folder / "server.pem"),
            "BIND_HOST": "127.0.0.1",
            "MINISTACK_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "MINISTACK_ACCOUNT_ID": ACCOUNT,
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            "SANDBOX_CONTROL_PORT": str(control_port),
            "SANDBOX_LAMBDA_PYTHON": str(TOOLS / "lambda/bin/python"),
            "TMPDIR": name,
        }
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [TOOLS / "ministack/bin/python", "-m", "sandbox.server"],
                cwd=ROOT,
                env={**environment, **server},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            _await_port(process, port, folder / "log")
            yield (sandbox := Sandbox(folder, environment, control_port))
            _record_calls(sandbox)
        finally:
            if process.poll() is None:
                # It ignores SIGTERM during a deploy. The group holds its Lambda workers too.
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _record_calls(sandbox: Sandbox) -> None:
    if folder := os.environ.get(RECORD_CALLS):
        ours = (c for c in sandbox.control.calls(0) if c["handler"].startswith("freshfleet_"))
        lines = {f"{call['handler'].split('.')[-2]} {call['action']}\n" for call in ours}
        Path(folder, sandbox.folder.name).write_text("".join(lines))


def _client_environment(folder: Path, port: int) -> dict[str, str]:
    authority, trusted = trustme.CA(), str(folder / "ca.pem")
    authority.cert_pem.write_to_path(trusted)
    certificate = authority.issue_cert("127.0.0.1", "localhost")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    # Nothing that could lead to a real account is passed on.
    inherited = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("AWS_", "CDK_DEFAULT_", "PYTHONPATH")) and "proxy" not in key.lower()
    }
    return {
        **inherited,
        **QUIET_CDK,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"https://127.0.0.1:{port}",
        "AWS_CA_BUNDLE": trusted,
        "NODE_EXTRA_CA_CERTS": trusted,
        "SSL_CERT_FILE": trusted,
        "CDK_HOME": str(folder),
    }


def _free_ports() -> tuple[int, int]:
    with ExitStack() as stack:
        first, second = (stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "12")
        return first.getsockname()[1], second.getsockname()[1]


def _await_port(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise RuntimeError(f"The sandbox did not start:\n{log.read_text()}")
