"""The tutorial, typed as it stands into the project that `oversight init` writes."""

import re
import sys
from pathlib import Path

from tests.support.backend import ROOT
from tests.support.remote import Remote
from tests.support.servers import free_port
from tests.support.terminal import terminal
from tests.test_docs import blocks

PAGE = "docs/tutorial.md"
RUN = re.compile(r'\{"id": ?"([^"]+)"')


def test_the_tutorial_pays_what_was_approved_and_proves_it(tmp_path):
    port = str(free_port())
    make, serve, start, look, get_round, prove = (
        block.replace("8000", port).replace("oversight serve", f"oversight serve --port {port}")
        for block in blocks(PAGE, "sh")
    )
    (paid,), project = blocks(PAGE, "text"), tmp_path / "bills"
    with terminal(tmp_path, Path(sys.executable).parent) as typed:
        made = typed(make)
        assert "4 passed" in made
        advised = re.findall(r"^  +(\S.*)", made.partition("Then sign in")[0], re.M)
        assert len(advised) > 8
        assert [line for line in advised if line not in (ROOT / PAGE).read_text()] == []
        assert blocks(PAGE, "python")[0] in (project / "invoices.py").read_text()
        assert blocks(PAGE, "yaml")[0] in (project / "policy.yaml").read_text()

        assert "warning" not in typed(serve)
        url = f"http://127.0.0.1:{port}"
        rita, bot = (
            Remote(url, re.search(r"ovs_\S+", typed(line))[0])
            for line in ("oversight token add rita", "echo $TOKEN")
        )
        (run,) = RUN.findall(typed(start))
        assert bot.at_rest(run)["status"] == "waiting"
        assert not (project / "payments.csv").exists()
        rita.approve(run, arguments={"amount": "200.00"})
        assert bot.at_rest(run)["status"] == "completed"
        assert paid in typed(look)

        statuses = [bot.at_rest(run)["status"] for run in RUN.findall(typed(get_round))]
        assert statuses == re.findall(r"^\| 47\d\d \| `(\w+)`", (ROOT / PAGE).read_text(), re.M)
        (repeat,) = rita("/checkpoints?status=pending")["items"]
        assert repeat["preview"]["rows"][0]["before"] == "€200.00"
        assert "Verified" in typed(prove)
    assert (project / "report.pdf").read_bytes().startswith(b"%PDF")
    assert len((project / "payments.csv").read_text().splitlines()) == 2
