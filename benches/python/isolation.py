"""Times one user's requests while another user does something costly. Arguments choose some of the cases."""

import multiprocessing
import random
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from tabulate import tabulate

from daemon import CACHE, Client, Fields, running

RAM_LIMIT_MB = 512
# The worst put may take this many medians, or this long.
MEDIANS = 30
ALLOWED_MS = 250
# The rest between two timed puts, which leaves the processor to the costly work.
REST_SECONDS = 0.002
MIN_SECONDS = 1

WORDS = ["".join(random.Random(n).choices("etaoinshrdlucmfw", k=3 + n % 6)) for n in range(30_000)]


def words(count: int) -> str:
    return " ".join(random.choices(WORDS, k=count))


def import_far_id(client: Client) -> None:
    memory = {"id": "76EZ68Q8R0ZZZZZZZZZZZZZZZZ", "version": 2**53 - 1, "text": "far", "embed": False}
    client.call("import", memories=[memory])
    client.call("update", id=memory["id"], set={"text": "updated"})


def use_costly_schema(client: Client) -> None:
    steps = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = {"$defs": steps | {"d40": {"type": "string"}}, "$ref": "#/$defs/d0"}
    for _ in range(10):
        # The daemon may refuse either request.
        with suppress(RuntimeError):
            client.call("discovery.configure", schemas={"c": schema})
        with suppress(RuntimeError):
            client.call("put", tier="discovery", category="c", confidence=1, value=1)


def put_large_texts(client: Client, text: Callable[[], str]) -> None:
    client.call("batch", ops=[{"op": "put", "args": {"text": text()}} for _ in range(30)])


def put_large_english(client: Client) -> None:
    put_large_texts(client, lambda: words(200_000)[: 2**20])


def put_large_chinese(client: Client) -> None:
    characters = [chr(code) for code in range(0x4E00, 0x9FA0)]
    put_large_texts(client, lambda: "".join(random.choices(characters, k=2**20 // 3)))


def fill(client: Client) -> None:
    client.put_all({"key": str(n), "text": words(20), "embed": False} for n in range(100_000))


def overwrite(client: Client) -> None:
    for _ in range(4):
        fill(client)


def fill_for_reranking(client: Client) -> None:
    client.put_all({"text": "report " + words(12), "embed": False} for _ in range(30))
    # This loads the models, and fails if one is unavailable.
    client.hits(query="report", rerank=True, mode="keyword")


def recall_slowly(client: Client) -> None:
    clients = [client.as_user("costly") for _ in range(16)]
    for each in clients:
        each.send("recall", {"query": "report", "rerank": True})
    for each in clients:
        each.receive()


def add_users(client: Client, numbers: range) -> None:
    for number in numbers:
        client.as_user(f"user {number}").call("put", text="first", embed=False)


def add_most_users(client: Client) -> None:
    add_users(client, range(9_900))


def add_last_users(client: Client) -> None:
    add_users(client, range(9_900, 10_100))


@dataclass
class Case:
    title: str
    work: Callable[[Client], None]
    prepare: Callable[[Client], None] | None = None


CASES = {
    "id": Case("Imports the highest id and version", import_far_id),
    "schema": Case("Saves and uses a schema of 40 nested references", use_costly_schema),
    "texts": Case("Writes 30 texts of 1 MiB in one batch", put_large_english),
    "chinese": Case("The same, in random Chinese characters", put_large_chinese),
    "overwrite": Case("Overwrites 100,000 memories four times", overwrite, fill),
    "recalls": Case("Runs 16 recalls with reranking", recall_slowly, fill_for_reranking),
    "users": Case("Is one of users 9,900 to 10,100", add_last_users, add_most_users),
}


def do_work(name: str, socket: Path) -> None:
    CASES[name].work(Client(socket, "costly"))


def time_ms(client: Client, op: str, arguments: Fields) -> float:
    started = time.perf_counter()
    client.call(op, **arguments)
    return (time.perf_counter() - started) * 1000


def peak_mb(daemon: psutil.Process) -> float:
    """Linux records the peak. Elsewhere this is the current size, and the caller keeps the highest."""
    status = Path(f"/proc/{daemon.pid}/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return daemon.memory_info().rss / 2**20


def measure(name: str) -> list[object]:
    case = CASES[name]
    print(f"Measuring: {case.title}", file=sys.stderr)
    with running() as daemon:
        other = daemon.connect("other")
        process = psutil.Process(other.call("info")["pid"])
        other.call("put", key="read", text="A memory to read", embed=False)
        if case.prepare:
            case.prepare(daemon.connect("costly"))
        # In this process, building large requests would delay the timed ones.
        worker = multiprocessing.Process(target=do_work, args=(name, daemon.socket))
        worker.start()
        puts: list[float] = []
        gets: list[float] = []
        peak = 0.0
        started = time.monotonic()
        while worker.is_alive() or time.monotonic() < started + MIN_SECONDS:
            puts.append(time_ms(other, "put", {"text": f"Memory {len(puts)}", "embed": False}))
            gets.append(time_ms(other, "get", {"key": "read"}))
            peak = max(peak, peak_mb(process))
            time.sleep(REST_SECONDS)
        if worker.exitcode != 0:
            raise RuntimeError(f"the case `{name}` failed")
    median = statistics.median(puts)
    is_met = max(puts) <= max(MEDIANS * median, ALLOWED_MS) and peak <= RAM_LIMIT_MB
    return [case.title, len(puts), median, max(puts), max(gets), round(peak), "met" if is_met else "missed"]


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    headers = [
        "One user",
        "Puts",
        "Median put, ms",
        "Worst put, ms",
        "Worst get, ms",
        "Peak RSS, MB",
        "Target",
    ]
    print(tabulate([measure(name) for name in sys.argv[1:] or CASES], headers, "github", floatfmt=".2f"))
