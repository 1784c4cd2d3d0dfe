"""Who receives seals and notifications: a mail server, a web server and a timestamp authority."""

import subprocess
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller

from tests.support.programs import program
from tests.support.servers import free_port

TSA_CONFIG = """
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
[req]
distinguished_name = name
[name]
"""


@contextmanager
def web_server(answer=lambda body: (204, b"")):
    """Set `answer` on it to change its mind. `received` holds each request's path and body,
    and `headers` its headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.headers.append(dict(self.headers))
            server.received.append((self.path, body))
            status, content = server.answer(body)
            self.send_response(status)
            for header in server.reply_headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.headers, server.answer = [], [], answer
        server.reply_headers = {"Location": "/elsewhere"}
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def mail_server(port=None):
    """Refuses the recipient `nobody`."""

    class Mailbox:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("nobody@"):
                return f"550 No {address} here"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            controller.received.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    controller = Controller(
        Mailbox(), "127.0.0.1", port or free_port(), server_hostname="mail.test"
    )
    controller.received, controller.url = [], f"smtp://127.0.0.1:{controller.port}"
    controller.start()
    try:
        yield controller
    finally:
        controller.stop()


class Authority:
    """`openssl ts`, with a root and a certificate of its own."""

    def __init__(self, folder):
        self.folder, self.roots = folder, folder / "roots.pem"
        (folder / "tsa.cnf").write_text(TSA_CONFIG)
        (folder / "serial").write_text("01\n")
        self._certify("roots", "-addext basicConstraints=critical,CA:true")
        signed = "-CA roots.pem -CAkey roots.key -addext extendedKeyUsage=critical,"
        self._certify("tsa", f"{signed}timeStamping")
        self._certify("mail", f"{signed}emailProtection")

    def _certify(self, name, options):
        self.openssl(
            "req -x509 -config tsa.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )

    def openssl(self, arguments, given=None):
        command = [program("openssl"), *arguments.split()]
        done = subprocess.run(command, input=given, cwd=self.folder, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def answer(self, query):
        (self.folder / "query").write_bytes(query)
        return 200, self.openssl("ts -reply -config tsa.cnf -queryfile query")

    def answer_signed_by(self, name, query):
        """`openssl ts` signs with no unfit certificate, so its statement is signed again."""
        (self.folder / "query").write_bytes(query)
        token = self.openssl("ts -reply -config tsa.cnf -queryfile query -token_out")
        statement = self.openssl("cms -verify -noverify -inform DER -binary", token)
        (self.folder / "token").write_bytes(
            self.openssl(
                f"cms -sign -binary -nodetach -outform DER -signer {name}.pem -inkey {name}.key "
                "-nosmimecap -econtent_type id-smime-ct-TSTInfo",
                statement,
            )
        )
        return 200, self.openssl("ts -reply -config tsa.cnf -in token -token_in")
