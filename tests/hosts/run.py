"""After `memoryd setup`, what one real host is told must reach the model of every other."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from fixtures import record
from machine import HOSTS, Machine
from model import Step

# Each host is told one fact. The question has none of the answer's words.
FACTS = {
    "claude-code": (
        "The staging database listens on port 6543.",
        "Which port does the staging database use?",
    ),
    "codex": ("Invoices are archived in the bucket amber-ledger.", "Where are invoices archived?"),
    "gemini": ("The release train leaves every Thursday.", "When does the release train leave?"),
}
# It is put together here so that no scanner takes it for a real key.
SECRET = "ghp_" + "k7Qm2Xv9Lp4Rt8Wz1Nc6Hb3Jd5Fg0Ys2Ae9U"


def edit(machine, host):
    path = machine.home / "shop" / f"{host}.txt"
    patch = f"*** Begin Patch\n*** Add File: {path.name}\n+TOOL INPUT\n*** End Patch"
    tool, arguments = {
        "claude-code": ("Write", {"file_path": str(path), "content": "TOOL INPUT"}),
        "codex": ("apply_patch", {"input": patch}),
        "gemini": ("write_file", {"file_path": str(path), "content": "TOOL INPUT"}),
    }[host]
    return Step("I will note that.", tool, arguments)


def remember(host, text):
    tool, namespace = {
        "claude-code": ("mcp__memoryd__remember", None),
        "codex": ("remember", "mcp__memoryd"),
        "gemini": ("mcp_memoryd_remember", None),
    }[host]
    return Step("I will save that.", tool, {"text": text}, namespace)


def memories(machine, *selection):
    return json.loads(machine.memoryd("list", "--json", "-n", "1000", *selection))["memories"]


def facts_reach_the_other_hosts(machine):
    for host, (fact, _) in FACTS.items():
        prompt = f"{fact} The token is {SECRET} <private>and my salary is high</private>"
        machine.ask(host, "shop", prompt, edit(machine, host), Step(f"Noted in a file by {host}."))
        reply = memories(machine, "--project", "shop", "--tier", "session")[-1]
        assert (reply["agent"], reply["meta"]["files"]) == (host, [f"{host}.txt"]), reply

    machine.run("mv", "shop", "webshop")
    for host in HOSTS:
        for other, (fact, question) in FACTS.items():
            if other != host:
                sent = machine.ask(host, "webshop", question, Step(f"{host} has answered."))
                assert fact in sent and SECRET not in sent, f"{host} did not get what {other} was told"
                print(f"{host} got what {other} was told")
    sent = machine.ask("claude-code", "blog", FACTS["codex"][1], Step("I do not know."))
    assert "amber-ledger" not in sent, "another project got the fact"


def tools_find_the_project(machine):
    for host in HOSTS:
        fact = f"The mascot of {host} is a heron."
        flags = ("-c", 'mcp_servers.memoryd.default_tools_approval_mode="approve"') if host == "codex" else ()
        sent = machine.ask(
            host, "webshop", f"Save a mascot, {host}.", remember(host, fact), Step("Saved."), flags=flags
        )
        assert "(project shop)" in sent, f"the tool of {host} did not find the project"
        assert fact in [it["text"] for it in memories(machine, "--project", "shop", "--tier", "user")]
    print("each host's MCP server found the project")


def summaries_are_kept(machine):
    machine.ask("claude-code", "webshop", "Plan the checkout page.", Step("It needs a basket."))
    summary = "<analysis>PRIVATE THOUGHT</analysis><summary>Claude was planning the checkout.</summary>"
    machine.ask("claude-code", "webshop", "/compact", Step(summary), flags=("--continue",))

    steps = [
        Step("Looking.", "exec_command", {"cmd": "true"}),
        Step("Codex was planning the basket."),
        Step("Planned."),
    ]
    machine.ask(
        "codex", "webshop", "Plan the basket.", *steps, flags=("-c", "model_auto_compact_token_limit=5")
    )

    resume = ("--resume", "latest")
    machine.ask(
        "gemini", "webshop", "Plan the search. " + " ".join(map(str, range(200))), Step("It needs an index.")
    )
    sent = machine.ask("gemini", "webshop", "Plan its filters.", Step("They need facets."), flags=resume)
    assert "198 199" in sent and "Where the last session stopped" in sent, (
        "the resumed session lost its start"
    )
    settings = json.loads((machine.home / ".gemini/settings.json").read_text())
    machine.write(".gemini/settings.json", json.dumps(settings | {"model": {"compressionThreshold": 1e-7}}))
    snapshot = Step(
        "<scratchpad>PRIVATE THOUGHT</scratchpad><state_snapshot>Gemini was planning.</state_snapshot>"
    )
    machine.ask("gemini", "webshop", "Plan its ranking.", snapshot, snapshot, Step("By price."), flags=resume)
    machine.write(".gemini/settings.json", json.dumps(settings))
    machine.ask("gemini", "webshop", "Plan its paging.", Step("Twenty a page."), flags=resume)

    found = [it["text"] for it in memories(machine, "--where", '{"author": "summary"}')]
    assert [it.split(" was planning")[0] for it in found] == ["Claude", "Codex", "Gemini"], found
    print("the summaries of compactions were kept")


def transcripts_agree_with_the_hooks(machine):
    folders = [str(machine.home / it) for it in [".claude/projects", ".codex/sessions", ".gemini/tmp"]]
    before = memories(machine, "--tier", "session")
    report = json.loads(machine.memoryd("import", "--json", *folders))
    added = [it for it in memories(machine, "--tier", "session") if it not in before]
    assert not added and report["skipped"] >= len(before), (added, report, len(before))
    stored = machine.memoryd("export")
    for unwanted in [SECRET, "salary", "PRIVATE THOUGHT", "TOOL INPUT", "notes from the past"]:
        assert unwanted not in stored, f"{unwanted} was stored"
    print(f"the transcripts added nothing to the {len(before)} turns that the hooks stored")


def main():
    # Codex does not work in a home that is inside the temporary folder.
    with TemporaryDirectory(dir="/var/tmp") as folder:
        machine = Machine(Path(folder))
        for project in ["shop", "blog"]:
            machine.run("git", "init", "-q", project)
        try:
            print(machine.memoryd("setup", "--yes", *HOSTS))
            machine.record_events()
            facts_reach_the_other_hosts(machine)
            tools_find_the_project(machine)
            summaries_are_kept(machine)
            transcripts_agree_with_the_hooks(machine)
            assert not json.loads(machine.memoryd("status", "--json"))["hook_failures"]
            if "--record" in sys.argv:
                record(machine.home, SECRET)
        finally:
            machine.memoryd("stop")
        print(
            "Passed with",
            ", ".join(machine.run(it, "--version").strip() for it in ["claude", "codex", "gemini"]),
        )


main()
