"""An author who rebuilds the whole folder: rows are rewritten, and then every hash above them."""

import json

import fairtrial
from fairtrial.digests import Pin
from fairtrial.evidence.chain import link
from fairtrial.evidence.journal import FIRST
from fairtrial.evidence.rows import encode_unit
from tests.studies import journal, lines


def forge_rows(folder, name, change):
    file = folder / f"evidence/rows/{name}.jsonl"
    definition = json.loads((folder / "evidence/locks/0.json").read_text())["passes"][name]["definition"]
    units = {}
    for row in change(lines(file)):
        row.pop("commit", None)
        units.setdefault(row.pop("unit"), []).append(json.dumps(row).encode())
    file.write_bytes(b"".join(encode_unit(definition, number, rows) for number, rows in units.items()))
    rehash(folder, [entry for entry in journal(folder) if entry["kind"] != "report"])
    fairtrial.report(folder)


def rehash(folder, entries):
    chained, head = [], FIRST
    for entry in entries:
        del entry["hash"], entry["prev"]
        for path in entry.get("files", ()):
            pin = Pin.of_file(folder / path)
            entry["files"][path] = {"sha256": pin.sha256, "size": pin.size}
        line, head = link(json.dumps(entry, separators=(",", ":"), ensure_ascii=False).encode(), head)
        chained.append(line)
    (folder / "evidence/journal.jsonl").write_bytes(b"".join(chained))
