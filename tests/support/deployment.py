"""The files in deploy/, run on loopback. Only names, ports and paths are replaced."""

import os
import re
import subprocess
from contextlib import contextmanager

from tests.support.backend import ROOT
from tests.support.programs import program
from tests.support.servers import free_port, listening, postgres_programs, wait_for

DEPLOY = ROOT / "deploy"
PASSWORDS = {"OWNER_PASSWORD": "the owner's", "APP_PASSWORD": "the app's"}
CERTIFICATE = """req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=oversight
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out fullchain.pem"""
NGINX = """daemon off; master_process off; pid nginx.pid; events {{}}
http {{ access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi; {site} }}"""


def unit_commands():
    """What `oversight.target` starts, as the arguments of `oversight`."""
    target = (DEPLOY / "systemd/oversight.target").read_text()
    for unit, instance in re.findall(r"(oversight-\w+@?)(\w*)\.service", target):
        text = (DEPLOY / f"systemd/{unit}.service").read_text()
        yield re.search(r"ExecStart=\S+/oversight (.*)", text)[1].replace("%i", instance).split()


class Deployment:
    """Has a database, a Redis database and a home of its own, in the back end's servers."""

    def __init__(self, backend, folder):
        self.postgres, self.folder = backend.postgres, folder
        self.ports = {port: str(free_port()) for port in ("80", "443", "8001", "8002")}
        self.url = f"https://127.0.0.1:{self.ports['443']}"
        self.certificate = folder / "fullchain.pem"
        example = (DEPLOY / "oversight.env.example").read_text()
        self.settings = dict(re.findall(r"^(\w+)=(.*)", example, re.M)) | {
            "OVERSIGHT_URL": self.url,
            "OVERSIGHT_FLOWS": "oversight.shop.flows",
            "OVERSIGHT_HOME": str(folder / "home"),
            "OVERSIGHT_METRICS_TOKEN": "t" * 32,
            "DATABASE_URL": self.database("oversight_app"),
            "REDIS_URL": backend.redis.url.removesuffix("/0") + "/1",
        }

    def database(self, role):
        return f"postgres://{role}@127.0.0.1:{self.postgres.port}/oversight"

    def psql(self, url, *arguments):
        command = [postgres_programs() / "psql", "-X", url, *arguments]
        environment = {"PATH": os.environ["PATH"], **PASSWORDS}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def commands(self):
        return [[self.ports.get(word, word) for word in each] for each in unit_commands()]

    @contextmanager
    def nginx(self):
        making = [program("openssl"), *CERTIFICATE.split()]
        subprocess.run(making, cwd=self.folder, check=True, capture_output=True)
        site = (DEPLOY / "nginx.conf").read_text().replace("listen ", "listen 127.0.0.1:")
        site = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: self.ports[port[0]], site)
        site = re.sub("/etc/ssl/oversight|/var/log/nginx", str(self.folder), site)
        site = site.replace("oversight.example.com", "127.0.0.1")
        (self.folder / "nginx.conf").write_text(NGINX.format(site=site))
        command = [program("nginx", "/usr/sbin/nginx"), "-e", "stderr", "-p", self.folder]
        with subprocess.Popen([*command, "-c", "nginx.conf"]) as nginx:
            try:
                wait_for(lambda: nginx.poll() is not None or listening(int(self.ports["443"])))
                assert nginx.poll() is None
                yield
            finally:
                nginx.kill()
