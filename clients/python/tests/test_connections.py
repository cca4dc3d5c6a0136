import asyncio
import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
from conftest import BINARY, eventually

import memoryd


def listen(path):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    return listener


def read_frame(stream):
    header = stream.recv(4, socket.MSG_WAITALL)
    return header and header + stream.recv(int.from_bytes(header, "big"), socket.MSG_WAITALL)


def relay(home, change):
    """A socket that leads to the daemon. `change(op, reply)` gives what to send back, or None to hang up."""
    home.run("start")
    listener = listen(home.path / "relay.sock")

    def serve():
        while True:
            with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(str(home.socket))
                while request := read_frame(client):
                    daemon.sendall(request)
                    if (reply := change(msgpack.unpackb(request[4:])["op"], read_frame(daemon))) is None:
                        break
                    client.sendall(reply)

    threading.Thread(target=serve, daemon=True).start()
    return home.path / "relay.sock"


def both(kind, outcome):
    return asyncio.run(outcome) if kind is memoryd.AsyncClient else outcome


either_client = pytest.mark.parametrize("kind", [memoryd.Client, memoryd.AsyncClient])


@either_client
def test_a_write_whose_reply_is_lost_applies_once(home, memory, kind):
    sent = []

    def lose_two(op, reply):
        sent.append(op)
        return None if op == "token.create" or (op == "put" and sent.count(op) <= 2) else reply

    client = kind(socket=relay(home, lose_two))
    stored = both(kind, client.put("yes", session="s"))
    assert (sent.count("put"), [turn.id for turn in memory.list()]) == (3, [stored.id])
    client.close()
    with pytest.raises(memoryd.Unavailable, match="may have been done"):
        both(kind, client.token_create("read", all_users=True))
    assert len(memory.token_list()) == 1


@either_client
def test_a_call_times_out_with_the_key_to_retry_under(home, memory, kind):
    client = kind(socket=relay(home, lambda op, reply: reply[:6] if op == "put" else reply))
    both(kind, client.count())
    with pytest.raises(memoryd.TimedOut) as failure:
        both(kind, client.with_timeout(0.3).put("yes", session="s"))
    assert failure.value.code == "unavailable"
    memory.put("yes", session="s", request_key=failure.value.request_key)
    assert both(kind, client.count()) == 1


def test_an_older_daemon_is_named(home):
    older = relay(home, lambda op, reply: reply.replace(memoryd.__version__.encode(), b"0.0.9"))
    with pytest.warns(UserWarning, match="0.0.9.*memoryd stop"):
        memoryd.Client(socket=older).count()
    assert home.run("--version").split() == ["memoryd", memoryd.__version__]


def test_threads_lose_no_write_to_a_crash(home, memory):
    def write(number):
        if number % 100 == 50:
            home.kill()
        return memory.put(str(number), session="s").id

    with ThreadPoolExecutor(24) as threads:
        ids = list(threads.map(write, range(300)))
    assert {turn.id: turn.text for turn in memory.list()} == {id: str(n) for n, id in enumerate(ids)}


def test_tasks_get_their_own_replies_when_others_are_cancelled(memory):
    memory.batch(("put", {"key": str(number), "value": number}) for number in range(200))

    async def main():
        client = memoryd.AsyncClient()
        tasks = [asyncio.create_task(client.get(key=str(number))) for number in range(200)]
        for task in tasks[::2]:
            await asyncio.sleep(0)
            task.cancel()
        return [(await task).value for task in tasks[1::2]]

    assert asyncio.run(main()) == list(range(1, 200, 2))


def test_forked_children_do_not_share_the_parents_connection(home):
    code = """
import os, memoryd
memory = memoryd.Client()
memory.count()
children = [pid for _ in range(4) if (pid := os.fork()) or os._exit(
    any(memory.get(memory.put(value=[os.getpid(), n]).id).value != [os.getpid(), n] for n in range(100)))]
print([os.waitpid(pid, 0)[1] for pid in children], memory.count())
"""
    assert home.python(code) == "[0, 0, 0, 0] 400\n"


def test_with_no_binary_the_error_says_what_to_do(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home.path))
    with pytest.raises(memoryd.Unavailable, match="memoryd start"):
        memoryd.Client().count()
    with pytest.raises(memoryd.Unavailable, match="too long"):
        memoryd.Client(socket="x" * 200).count()


def test_a_daemon_that_cannot_start_gives_its_reason(home):
    (home.path / "config.toml").write_text("bakend = 1")
    with pytest.raises(memoryd.Unavailable, match="did you mean `backend`"):
        memoryd.Client().count()
    (home.path / "config.toml").unlink()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_as_root_nothing_is_sent_to_another_os_user(home):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home.path / "foreign.sock"))
        os.seteuid(65534)
        listener.listen()
        os.seteuid(0)
        with pytest.raises(memoryd.Unauthorized, match="uid 65534"):
            memoryd.Client(socket=home.path / "foreign.sock").put("secret")
        assert listener.accept()[0].recv(1) == b""


@pytest.mark.parametrize(
    ("config", "variables"),
    [
        (b"", {}),
        (b"", {"XDG_RUNTIME_DIR": "/run/elsewhere"}),
        (b"", {"XDG_RUNTIME_DIR": "relative", "XDG_DATA_HOME": "{home}/share"}),
        ('\ufeff# user = "no"\r\nUser = "é \\"q\\"" # me\r\nsocket = \'s/a.sock\'\r\n'.encode(), {}),
        ('socket = "~/a.sock"\n[retention]\nuser = "7d"'.encode("utf-16"), {}),
        (b'socket = "/a.sock"\nuser = "u"', {"MEMORYD_SOCKET": "b.sock", "MEMORYD_USER": "v"}),
    ],
)
def test_the_socket_and_user_are_those_of_the_binary(home, monkeypatch, config, variables):
    with monkeypatch.context() as patch:
        for name in ["MEMORYD_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"]:
            patch.delenv(name, raising=False)
        for name, value in {"HOME": str(home.path), **variables}.items():
            patch.setenv(name, value.format(home=home.path))
        for folder in [home.path / ".config/memoryd", home.path / "Library/Preferences/memoryd"]:
            folder.mkdir(parents=True)
            (folder / "config.toml").write_bytes(config)
        settings = {it["name"]: it["value"] for it in json.loads(home.run("config", "--json"))["settings"]}
        client, refusal = memoryd.Client(), subprocess.run([BINARY, "status"], capture_output=True, text=True)
    assert client.user == settings["user"]
    assert refusal.stderr.endswith(f"no daemon is running on {client.socket}\n")


def test_a_watch_goes_on_after_a_restart_and_does_not_undo_a_stop(home, memory):
    with memory.watch(events=["put"]) as watch:
        memory.put("before")
        assert watch.next(60).memory.text == "before"
        memory.stop()
        eventually(lambda: not home.is_listening())
        assert watch.next(0.5) is None
        assert not home.is_listening()
        memory.put("after")
        assert next(iter(watch)).memory.text == "after"


def test_a_token_is_shown_and_revoking_it_ends_a_watch(memory, monkeypatch):
    token = memory.token_create("read", users=["default"])
    monkeypatch.setenv("MEMORYD_TOKEN", token.token)
    reader = memoryd.Client()
    monkeypatch.delenv("MEMORYD_TOKEN")
    with pytest.raises(memoryd.Unauthorized):
        reader.put("no")
    with reader.watch() as watch, pytest.raises(memoryd.Unauthorized):
        memory.token_revoke(token.id)
        watch.next(60)
