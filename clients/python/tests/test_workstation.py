"""The client and the official MCP SDK reach the shell's store, whatever variables each has."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, ROOT

HOST = Path(__file__).with_name("mcp_host.py")
REMEMBER = "import memoryd, sys; memoryd.Client().put(text=sys.argv[1])"


@pytest.mark.parametrize("home_name", ["home", "long" * 30])
@pytest.mark.parametrize("shell_is_first", [True, False])
def test_a_shell_a_host_and_a_script_share_one_store(tmp_path, home_name, shell_is_first):
    home = tmp_path / home_name
    (home / ".config/memoryd").mkdir(parents=True)
    (home / ".config/memoryd/config.toml").write_text("embedding.model = 'none'")
    bare = {
        "HOME": str(home),
        "PATH": f"{BINARY.parent}{os.pathsep}{os.defpath}",
        "PYTHONPATH": str(ROOT / "clients/python/src"),
    }
    shell = bare | {f"XDG_{name}": str(tmp_path / name) for name in ["RUNTIME_DIR", "DATA_HOME"]}

    def run(env, *command):
        return subprocess.run(
            command, env=env, cwd=home, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    writers = [
        (shell, sys.executable, "-c", REMEMBER, "ferry, from a shell"),
        (bare, sys.executable, "-c", REMEMBER, "ferry, from cron"),
        (shell, sys.executable, HOST, "remember", '{"text": "ferry, from a host"}'),
    ]
    try:
        for writer in writers if shell_is_first else reversed(writers):
            run(*writer)
        assert run(shell, BINARY, "list").count("ferry, from") == 3
        assert run(shell, sys.executable, HOST, "recall", '{"query": "ferry"}').count("ferry, from") == 3
    finally:
        run(bare, BINARY, "stop")
        # The socket of a long home has a folder of its own in /tmp.
        if (link := home / ".local/share/memoryd/memoryd.sock").is_symlink():
            shutil.rmtree(link.readlink().parent)
