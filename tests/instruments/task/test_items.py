import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairtrial
from fairtrial.errors import BadInput
from tests.instruments.task.studies import CHECK, RIGHT, make, outcomes, task
from tests.studies import edit


@pytest.mark.parametrize(
    "name", ["../x.py", "/etc/x", "a/../../x", "a//b", "./a", "a\\b", "a\0", "", "x" * 300]
)
def test_a_file_name_cannot_leave_the_folder(tmp_path, script, name):
    make(tmp_path, tasks=["a", task("b", files={"check.py": CHECK, name: ""})])
    with pytest.raises(BadInput, match=r"tasks.jsonl: line 2: the file name .* is no plain path"):
        fairtrial.check(tmp_path)


@pytest.mark.parametrize(
    ("item", "keys", "message"),
    [
        ({"files": ["check.py"]}, "", "line 1: `files` is no object"),
        ({"files": "check.py"}, "", "line 1: `files` is no object"),
        ({"prompt": ["a"]}, "", "line 1: `prompt` is no text"),
        ({"prompt": " "}, "", "line 1: `prompt` is empty"),
        ({}, "wrap: '{{ prompt }}'", "leaves out `{{ code }}`"),
        ({}, "prompt: {user: '{{ hint }}'}", "line 1: sets.t.prompt.user: .*'hint' is undefined"),
        ({"hint": None}, "files: {x: '{{ hint }}'}", "line 1: sets.t.files.x: .*'hint' is undefined"),
    ],
)
def test_a_faulty_task_is_named(tmp_path, script, item, keys, message):
    with pytest.raises(BadInput, match=message):
        fairtrial.check(make(tmp_path, tasks=[task("a", **item)], set_keys=keys))


def as_csv(records):
    text = io.StringIO()
    csv.writer(text).writerows(
        [
            ["ID", " Prompt", "files"],
            *([one["id"], one["prompt"], json.dumps(one["files"])] for one in records),
        ]
    )
    return text.getvalue().encode("utf-8-sig")


def as_parquet(records):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), sink)
    return sink.getvalue()


@pytest.mark.parametrize(("name", "write"), [("t.csv", as_csv), ("t.parquet", as_parquet)])
def test_tables_hold_tasks_too(tmp_path, script, program, name, write):
    program("bwrap")
    records = [
        task("a"),
        task("b", files={"check.py": "import more", "more.py": CHECK, "solution.py": "stub"}),
    ]
    edit(make(tmp_path, files={name: write(records)}) / "study.yaml", "tasks.jsonl", name)
    script.generate = lambda arm, request: RIGHT
    fairtrial.run(tmp_path)
    assert outcomes(tmp_path) == {"a": ["passed"], "b": ["passed"]}


def test_templates_take_text_as_text_and_an_arm_overrides_key_by_key(tmp_path, script, program):
    program("bwrap")
    arms = "{bare: {}, terse: {prompt: {user: '{{ id }}: {{ prompt }}'}}}"
    item = task("a", prompt="{{ 7 * 7 }}", tone="Be kind.")
    fairtrial.run(make(tmp_path, "control: bare", [item], arms, set_keys="prompt: {system: '{{ tone }}'}"))
    sent = {tuple(one.content for one in requests[0].messages) for _, requests in script.calls}
    assert sent == {("Be kind.", "{{ 7 * 7 }}"), ("Be kind.", "a: {{ 7 * 7 }}")}
