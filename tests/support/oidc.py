"""An OpenID Connect provider on loopback: discovery, keys, PKCE and signed ID tokens."""

import json
import secrets
import threading
import time
from base64 import urlsafe_b64encode
from functools import cache
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT, SECRET = "oversight", "a client's secret"
JSON = "application/json"


@cache
def key(name):
    return rsa.generate_private_key(65537, 2048)


class Provider(HTTPServer):
    """`person` holds the claims of whoever is signed in here. `claims` overrides the ID token's."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.person, self.claims, self.signing_key = {}, {}, "published"
        self.auth_time, self.honours_prompt = int(time.time()) - 3600, True
        self.requests = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def discovery(self, query):
        paths = {f"{name}_endpoint": name for name in ("authorization", "token", "userinfo")}
        urls = {name: f"{self.issuer}/{path}" for name, path in paths.items()}
        return 200, {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys", **urls}

    def keys(self, query):
        jwk = jwt.algorithms.RSAAlgorithm.to_jwk(key("published").public_key(), as_dict=True)
        return 200, {"keys": [jwk | {"kid": "one", "alg": "RS256"}]}

    def authorization(self, query):
        if self.honours_prompt and (query.get("prompt"), query.get("max_age")) == ("login", "0"):
            self.auth_time = int(time.time())
        code = secrets.token_hex()
        self.requests[code] = query
        return 302, f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"

    def token(self, form):
        asked = self.requests.pop(form["code"], {})
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        given = (form["client_id"], form["client_secret"], form["redirect_uri"], challenge.decode())
        if given != (CLIENT, SECRET, asked.get("redirect_uri"), asked.get("code_challenge")):
            return 400, {"error": "invalid_grant"}
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": CLIENT, "iat": now, "exp": now + 60}
        claims |= {"sub": self.person["sub"], "nonce": asked["nonce"], "auth_time": self.auth_time}
        signed = jwt.encode(claims | self.claims, key(self.signing_key), "RS256", {"kid": "one"})
        return 200, {"access_token": "access", "token_type": "Bearer", "id_token": signed}

    def userinfo(self, query):
        return 200, self.person


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        name = "discovery" if url.path == "/.well-known/openid-configuration" else url.path[1:]
        status, answer = getattr(self.server, name)(dict(parse_qsl(form or url.query)))
        self.send_response(status)
        self.send_header(*(("Location", answer) if status == 302 else ("Content-Type", JSON)))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
