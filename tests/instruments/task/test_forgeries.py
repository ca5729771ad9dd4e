"""Evidence whose hashes were all rebuilt, so that only the instrument's own checks can find the fault."""

import json
import shutil

import pytest

import fairtrial
from fairtrial.digests import sha256
from fairtrial.errors import Refused, Stopped
from fairtrial.evidence.chain import link
from fairtrial.evidence.journal import FIRST
from tests.evidence.forger import forge_rows, rehash
from tests.instruments.task.studies import COMMAND, PACK, RIGHT, WRONG, blob, ledger, make, rows
from tests.studies import journal

OPENINGS = {
    "context": ({"pack": "Other rules."}, "holds a context that is not the registered one: sha256"),
    "task": ({"task": "Write answer() for z."}, "holds another task than this cell's"),
    "longer task": ({"joint": "\n\n---\n\nIt is 42. "}, "holds another task than this cell's"),
    "no context": ({"pack": "", "joint": ""}, "registered one: none, against the registered sha256"),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, program):
    program("bwrap")
    folder = tmp_path_factory.mktemp("finished")
    fairtrial.run(make(folder, "task: {rounds: 2}", "ab", "{pack: {context: pack.md}}", COMMAND))
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def add_blob(folder, text):
    name = sha256(text.encode())
    (folder / "evidence/blobs" / name).write_bytes(text.encode())
    entries = journal(folder)
    entries[0]["blobs"].append(name)
    rehash(folder, entries)
    return name


def forge_ledger(folder, change):
    chained, head = [], FIRST
    for entry in change(ledger(folder, "pack")):
        body = {key: value for key, value in entry.items() if key not in ("prev", "hash")}
        line, head = link(json.dumps(body).encode(), head)
        chained.append(line)
    (folder / "evidence/ledger/t.pack.jsonl").write_bytes(b"".join(chained))
    rehash(folder, journal(folder))


def forge_openings(folder, texts):
    """Gives each round-0 prompt other parts. Returns each prompt's new name."""
    names = {}

    def change(entries):
        for entry in entries:
            if entry["event"] == "sent" and not entry["round"]:
                (message,) = json.loads(blob(folder, entry["prompt"]))
                parts = zip(("pack", "joint", "task"), message["parts"], strict=True)
                message["parts"] = [
                    add_blob(folder, texts[key]) if key in texts else old for key, old in parts
                ]
                names[entry["prompt"]] = entry["prompt"] = add_blob(folder, json.dumps([message]))
            yield entry

    forge_ledger(folder, change)
    return names


def forge_round(folder, number, change):
    def changed(stored):
        for row in stored:
            row["rounds"][number] |= change(row["rounds"][number])
        return stored

    forge_rows(folder, "t.pack", changed)


def failures(folder, **options):
    verified = fairtrial.verify(folder, **options)
    assert verified.exit_code == 3
    return sorted(verified.failures)


def test_verify_says_how_many_prompts_it_checked(folder):
    verified = fairtrial.verify(folder, replay=2, yes=True)
    assert verified.exit_code == 0
    assert "round-0 prompts held against their context's pin (2), sent prompts recounted (4)" in str(verified)


@pytest.mark.parametrize("kind", OPENINGS)
def test_verify_recovers_each_cells_context(folder, kind):
    texts, message = OPENINGS[kind]
    names = forge_openings(folder, texts)
    forge_round(folder, 0, lambda one: {"prompt": names[one["prompt"]]})
    found = failures(folder)
    assert [fault.partition(",")[0] for fault in found] == ["t.pack: task a", "t.pack: task b"]
    assert all(message in fault for fault in found)
    assert fairtrial.report(folder).figures["t.pack.pass_final"] is None


@pytest.mark.parametrize("kind", ["context", "task"])
def test_resume_refuses_a_stored_prompt_that_is_not_the_cells(tmp_path, script, program, kind):
    def fail(arm, request):
        raise Stopped("The line went dead.")

    program("bwrap")
    script.generate = fail
    with pytest.raises(Stopped):
        fairtrial.run(make(tmp_path, "", "a", "{pack: {context: pack.md}}"))
    forge_openings(tmp_path, OPENINGS[kind][0])
    with pytest.raises(Refused, match=f"task a, draw 0: the stored round-0 prompt {OPENINGS[kind][1]}"):
        fairtrial.run(tmp_path)
    assert len(script.calls) == 1


def test_verify_holds_the_context_against_its_published_size(folder):
    lock = folder / "evidence/locks/0.json"
    facts = json.loads(lock.read_text())
    facts["facts"]["contexts"]["pack"]["chars"] = len(PACK) - 1
    lock.write_text(json.dumps(facts))
    rehash(folder, journal(folder))
    assert sum("another hash or size than the lock publishes" in fault for fault in failures(folder)) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda entries: [entries[0] | {"chars": 1}, *entries[1:]], "is billed 1 characters"),
        (lambda entries: [entries[0], entries[1] | {"tokens": 1}, *entries[2:]], "tokens or money entered"),
        (lambda entries: entries[1:], "does not hold the prompt and the one reply of round 0"),
        (lambda entries: [*entries, entries[1]], "does not hold the prompt and the one reply of round 0"),
        (lambda entries: [*entries, entries[0] | {"round": 2}], "holds a round that no row has"),
        (
            lambda entries: [entries[0], entries[1] | {"ending": "refusal"}, *entries[2:]],
            "how its reply ended",
        ),
        (lambda entries: [*entries, {"event": "refund"}], "entry 9 of a ledger cannot be read"),
    ],
)
def test_verify_recounts_the_ledger(folder, change, message):
    forge_ledger(folder, change)
    forge_rows(folder, "t.pack", lambda stored: stored)
    (fault,) = failures(folder)
    assert message in fault


@pytest.mark.parametrize(
    ("number", "key", "value", "message"),
    [
        (0, "outcome", "passed", "do not run until it passes"),
        (1, "code", "other code", "is not the code in its reply"),
        (0, "output", "kinder words", "does not hold the grader's stored output"),
    ],
)
def test_verify_holds_rows_against_their_texts(folder, number, key, value, message):
    value = value if key == "outcome" else add_blob(folder, value)
    forge_round(folder, number, lambda one: {key: value})
    assert [message in fault for fault in failures(folder)] == [True, True]


def test_no_row_may_point_at_a_missing_text(folder):
    (folder / "evidence/blobs" / rows(folder, "pack")[0]["rounds"][1]["code"]).unlink()
    assert any("t.pack: task a, draw 0: evidence/blobs" in fault for fault in failures(folder))


def test_only_replay_exposes_a_forged_grade_or_another_model(tmp_path, script, program):
    program("bwrap")
    script.generate = lambda arm, request: WRONG
    fairtrial.run(make(tmp_path, "task: {grader: {mounts: [lib]}}", "a", "{pack: {}}", files={"lib/x": "1"}))
    (tmp_path / "lib/x").write_text("2")
    assert fairtrial.verify(tmp_path, replay=1, yes=True).exit_code == 0
    forge_round(tmp_path, 0, lambda one: {"outcome": "passed"})
    assert fairtrial.verify(tmp_path).exit_code == 0
    script.generate = lambda arm, request: RIGHT
    found = "\n".join(failures(tmp_path, replay=1, yes=True))
    assert "stored as `passed`, and now ends `failed`. The toolchain here is not the registered one" in found
    assert "another reply than the stored one" in found
    script.receipt = {"device": "cuda:0"}
    elsewhere = str(fairtrial.verify(tmp_path, replay=1, yes=True))
    assert "now ends `failed`" in elsewhere and "its replies were not drawn again" in elsewhere
    assert "another reply" not in elsewhere
