"""The manual's examples, and the package as people install it."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

PACKAGE = ROOT / "clients/python"


def run(*command, folder):
    return subprocess.run(
        [*map(str, command)], check=True, stdout=subprocess.PIPE, text=True, cwd=folder
    ).stdout


def assert_runs(page, python, home):
    """Each `print` is followed by a comment with what it prints."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    expected = re.findall(r"print\(.*\)  # (.*)", code)
    assert expected and run(python, "-c", code, folder=home.path).splitlines() == expected


@pytest.mark.parametrize("page", ["getting-started", "langgraph", "openai-agents", "prism"])
def test_a_page_of_the_manual_runs(home, page):
    assert_runs(ROOT / f"docs/{page}.md", sys.executable, home)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_its_readme(home, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH")
    repository = home.path / "repository"
    shutil.copytree(
        PACKAGE, repository / "clients/python", ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    if source == "wheel":
        run(
            sys.executable,
            "-m",
            "build",
            "--no-isolation",
            "--outdir",
            home.path,
            folder=repository / "clients/python",
        )
        (requirement,) = home.path.glob("*.whl")
    else:
        for command in [
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.com commit -qm test",
        ]:
            run("git", *command.split(), folder=repository)
        requirement = f"git+{repository.as_uri()}#subdirectory=clients/python"
    python = home.path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", folder=home.path)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", requirement, folder=home.path)
    installed = sorted(it.name.split("-")[0] for it in home.path.glob("venv/lib/*/site-packages/*.dist-info"))
    assert installed == ["memoryd", "msgpack"]
    assert_runs(PACKAGE / "README.md", python, home)


def test_types_tell_the_two_clients_apart(tmp_path):
    (tmp_path / "use.py").write_text("""
import memoryd
async def use(blocking: memoryd.Client, awaited: memoryd.AsyncClient) -> None:
    reveal_type(blocking.for_user("u").session().turns.count())
    reveal_type((await awaited.recall("q", limit=1))[0].memory.observed_at)
    blocking.put("t", tier="attic")
    await blocking.count()
""")
    command = [sys.executable, "-m", "mypy", "--no-error-summary", tmp_path / "use.py"]
    said = subprocess.run(command, capture_output=True, text=True, cwd=PACKAGE / "src").stdout.splitlines()
    wanted = ['int"', '"datetime.datetime"', '"tier"', '"await"']
    assert all(part in line for part, line in zip(wanted, said, strict=True)), said
