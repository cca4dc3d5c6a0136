"""Finds the socket and the user as the binary does, and has the binary start a daemon."""

import codecs
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from .errors import TimedOut, Unavailable

# Python 3.10 has no TOML reader, and only two settings above the first table are wanted.
_SETTING = re.compile(
    r"""^\s*["']?(socket|user)["']?\s*=\s*(?:"{1,3}((?:[^"\\\n]|\\.)+)"|'{1,3}([^'\n]+)'|([\w.+-]+))""",
    re.IGNORECASE | re.MULTILINE,
)


def _named(variable: str) -> list[Path]:
    """Returns the folder that an XDG variable names, if it is set."""
    base = Path(os.environ.get(variable, ""))
    return [base / "memoryd"] if base.is_absolute() else []


def _folders() -> tuple[Path, Path]:
    """Returns the folders of the settings file and of the socket."""
    if home := os.environ.get("MEMORYD_HOME"):
        return Path(home), Path(home)
    if sys.platform == "darwin":
        library = Path.home() / "Library"
        return library / "Preferences/memoryd", library / "Application Support/memoryd"
    else:
        # The binary leaves the link `moved-to` for processes that lack the variable.
        config, state = Path.home() / ".config/memoryd", Path.home() / ".local/share/memoryd"
        moved = [*_named("XDG_CONFIG_HOME"), Path(os.path.realpath(config / "moved-to"))]
        config = next((it for it in moved if os.path.exists(it / "config.toml")), config)
        is_unused = not os.path.isdir(state)
        own = (it for it in _named("XDG_DATA_HOME") if is_unused or os.path.exists(it / "data"))
        return config, next(own, state)


def _saved(file: Path) -> dict[str, str]:
    try:
        content = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    top = re.split(r"(?m)^\s*\[", content.decode("utf-16" if is_wide else "utf-8-sig", "replace"))[0]
    return {
        name.lower(): escaped.encode("latin-1", "backslashreplace").decode("unicode_escape")
        or literal
        or bare
        for name, escaped, literal, bare in _SETTING.findall(top)
    }


def locate(socket: str | os.PathLike[str] | None, user: str | None) -> tuple[Path, str]:
    """Returns the socket and the user. An argument overrides a variable, which overrides the file."""
    config, run = _folders()
    saved = _saved(config / "config.toml")
    if socket is None:
        socket = os.environ.get("MEMORYD_SOCKET")
    if socket is None and (named := saved.get("socket")):
        socket = Path.home() / named[2:] if named.startswith("~/") else config / named
    if user is None:
        user = os.environ.get("MEMORYD_USER", saved.get("user", "default"))
    return Path(run / "memoryd.sock" if socket is None else socket).absolute(), user


def start_daemon(socket: Path, user: str, token: str | None, timeout: float) -> bool:
    """Returns false if the binary is neither in this Python environment nor on the PATH."""
    if not (binary := shutil.which("memoryd", path=sysconfig.get_path("scripts")) or shutil.which("memoryd")):
        return False
    given = {"MEMORYD_SOCKET": str(socket), "MEMORYD_USER": user, "MEMORYD_TOKEN": token or ""}
    try:
        ended = subprocess.run(
            [binary, "start"],
            env=os.environ | given,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise TimedOut("the daemon did not start in time") from None
    if ended.returncode != 0:
        raise Unavailable(ended.stderr.decode(errors="replace").strip())
    return True
