"""The real Codex CLI, configured as the manual says, with a scripted model."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from ..support import caches
from ..support.images import picture_bytes
from ..support.scripted import ScriptedLauncher, call
from ..support.servers import HARBOUR, ROOT

PACKAGE = "@openai/codex@0.177.3"
# It must reach nothing but the test's server.
OFFLINE = {
    "check_for_update_on_startup": "false",
    "analytics.enabled": "false",
    "feedback.enabled": "false",
    "otel.exporter": '"none"',
    "otel.metrics_exporter": '"none"',
    "otel.trace_exporter": '"none"',
    "features.plugins": "false",
    "features.apps": "false",
}

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not shutil.which("npm"), reason="npm is absent"),
]


def install(folder):
    options = ["--prefix", folder, "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run([shutil.which("npm"), "install", *options, PACKAGE], check=True)


@pytest.fixture
def launcher():
    launcher = ScriptedLauncher()
    # Its tokens are characters, and Codex's first prompt has about 40,000.
    launcher.info = replace(launcher.info, context_length=200_000)
    return launcher


@pytest.fixture
def codex(url, tmp_path):
    """Runs one task in `tmp_path`, with an empty home and environment, and returns the answer."""
    folder = caches.cached_folder("codex", caches.key_of(PACKAGE), install)
    script = folder / "node_modules" / "@openai" / "codex" / "bin" / "codex.js"
    manual = (ROOT / "docs" / "agents.md").read_text("utf-8")
    [config] = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert "http://127.0.0.1:5000" in config
    home = tmp_path / "home"
    (home / ".codex").mkdir(parents=True)
    config = config.replace("http://127.0.0.1:5000", url)
    (home / ".codex" / "config.toml").write_text(config, encoding="utf-8")

    def run(task, settings):
        flags = [f"--config={name}={value}" for name, value in (OFFLINE | settings).items()]
        result = subprocess.run(
            [shutil.which("node"), script, "exec", "--skip-git-repo-check", *flags, task],
            cwd=tmp_path,
            env={"HOME": str(home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run


def test_codex_calls_its_own_tool_and_an_mcp_servers(codex, launcher, tmp_path):
    (tmp_path / "chart.png").write_bytes(picture_bytes("red"))
    launcher.first = [
        ["Let me look.", *call("view_image", path="chart.png")[0]],
        list(call("mcp__harbour__tide", port="Oslo")[0]),
    ]
    launcher.script = ["High tide is at noon."]
    program, server = HARBOUR
    settings = {
        "model_context_window": "200000",
        "mcp_servers.harbour.command": f"'{program}'",
        "mcp_servers.harbour.args": f"['{server}']",
        "mcp_servers.harbour.required": "true",
        "mcp_servers.harbour.startup_timeout_sec": "120",
        "mcp_servers.harbour.default_tools_approval_mode": '"approve"',
    }
    assert codex("When is high tide?", settings) == "High tide is at noon."
    prompts = [request.prompt_input.text for request in launcher.requests]
    image, tide = re.findall(r"<tool_response>\n(.*?)</tool_response>", prompts[-1], re.DOTALL)
    assert "an image, which you cannot see" in image
    assert "High tide in Oslo is at noon." in tide
    # Each prompt extends the one before, so the prefix cache can serve it.
    assert prompts[2].startswith(prompts[1].removesuffix(" "))
    assert prompts[1].startswith(prompts[0].removesuffix(" "))
