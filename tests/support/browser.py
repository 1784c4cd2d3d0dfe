"""A real Chromium that stays on loopback, and a server for it to visit."""

import asyncio
import os
import re
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.programs import program

MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
# The shell is the same engine without the browser's own windows, which are slow to open.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", MAC_CHROME)
LOOPBACK = ("127.0.0.1", "localhost")
ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    # No other name or address resolves, so a stray request fails inside the browser.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def serve():
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler

    from oversight.site.wsgi import application

    with ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
        server.set_app(application)
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def launch(home):
    """Yields Chromium and the event loop that drives it."""
    from playwright.sync_api import sync_playwright

    path = program(*PROGRAMS)
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=ARGUMENTS, env=environment)
        loop = asyncio.get_running_loop()
        # Playwright leaves its loop marked as running, which tests without a browser must not see.
        asyncio._set_running_loop(None)
        yield chromium, loop
        asyncio._set_running_loop(loop)
        chromium.close()


@contextmanager
def open_page(chromium, loop):
    """A tab in a context of its own, which shares no cookies, storage or cache with any other."""
    from django.db import connections

    asyncio._set_running_loop(loop)
    try:
        with chromium.new_context(viewport={"width": 1280, "height": 800}) as context:
            yield watch(context.new_page())
    finally:
        # Django keeps separate connections while Playwright's event loop runs.
        connections.close_all()
        asyncio._set_running_loop(None)


def watch(page):
    """Collects console errors, script errors and requests that leave loopback."""
    page.problems, page.expected_statuses = [], set()

    def on_console(message):
        status = re.search(r"(?:status of|Status Error Code) (\d{3})", message.text)
        expected = status and int(status[1]) in page.expected_statuses
        if message.type == "error" and not expected:
            page.problems.append(f"Console: {message.text} ({message.location['url']})")

    def on_request(request):
        address = urlsplit(request.url)
        if address.scheme not in ("data", "blob") and address.hostname not in LOOPBACK:
            page.problems.append(f"Request: {request.url}")

    page.on("console", on_console)
    page.context.on("request", on_request)  # Of the tabs that it opens, too.
    page.on("pageerror", lambda error: page.problems.append(f"Script: {error}"))
    return page
