import subprocess
import sys
from pathlib import Path

from tests.support.programs import program
from tests.support.servers import free_port
from tests.test_docs import blocks, save_named


def test_the_readmes_own_flow_is_served_waits_and_leaves_a_log_that_verifies(tmp_path):
    save_named("README.md", tmp_path)
    _, export, serve = blocks("README.md", "sh")
    port = str(free_port())
    serve = serve.replace("oversight serve", f"oversight serve --port {port}").replace("8000", port)
    wait = f"""
        for try in $(seq 300); do
          curl -s -H "Authorization: Bearer $TOKEN" http://127.0.0.1:{port}/api/v1/checkpoints |
            grep "Cancels order A-7 for good" && break
          sleep 0.1
        done
    """
    script = "\n".join(
        ["set -e; trap 'kill %1; wait' EXIT", serve, wait, export.replace("source", "# source")]
    )
    path = f"{Path(sys.executable).parent}:{Path(program('curl')).parent}:/usr/bin:/bin"
    clean = {"HOME": str(tmp_path), "PATH": path}
    ran = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=clean, capture_output=True, text=True, timeout=120
    )
    assert ran.returncode == 0, ran.stderr
    assert "Cancels order A-7 for good" in ran.stdout
    assert "Verified" in ran.stdout
