"""Runs the web server, a worker and the scheduler together, for `serve` and `demo`."""

import logging
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable

from django.db import connections

from audit.errors import Refused
from oversight.site.turns import THREADS

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
PATIENCE = 70  # A little more than a worker gives its running steps.


def stop_signal() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # From a thread: the main one may be interrupted while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    return stopping


def require_free(port: int, host: str = HOST) -> None:
    # The web server shares its port without complaint, so it would not notice a second Oversight.
    if not 0 < port < 65536:
        raise Refused("A port is a number from 1 to 65535.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise Refused(f"Port {port} cannot be used: {cause}. Choose another with --port.") from None


def web_server(host: str, port: int) -> list[str]:
    """The module to run, with its arguments."""
    web = ["--interface", "wsgi", "--host", host, "--port", str(port), "--no-ws"]
    web += ["--blocking-threads", str(THREADS)]
    web += ["--log-level", "error", "--workers-kill-timeout", "5"]
    return ["granian", *web, "oversight.site.wsgi:application"]


def serve(port: int, on_ready: Callable[[str], None]) -> None:
    modules = {
        "web server": web_server(HOST, port),
        "worker": ["oversight", "worker"],
        "scheduler": ["oversight", "scheduler"],
    }
    connections.close_all()
    stopping, ready = stop_signal(), False
    running = {name: _start(module) for name, module in modules.items()}
    try:
        while not stopping.wait(1 if ready else 0.1):
            for name, process in running.items():
                if process.poll() is None:
                    continue
                if not ready:
                    raise Refused(f"The {name} could not start.")
                logger.error("The %s exited with %s; starting it again", name, process.returncode)
                running[name] = _start(modules[name])
            if not ready and (ready := _answers(port)):
                on_ready(f"http://{HOST}:{port}")
    finally:
        _stop(list(running.values()))


def _start(module: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-m", *module])


def _answers(port: int) -> bool:
    try:
        with socket.create_connection((HOST, port), timeout=5) as web:
            web.sendall(f"GET /healthz HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
            return b" 200" in web.recv(16)
    except OSError:
        return False


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
