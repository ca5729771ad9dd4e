import pytest

from fairtrial.instruments.task.feedback import cut, repeatable


@pytest.mark.parametrize(
    ("once", "again"),
    [
        ("<Shelf object at 0x7f3a2c1b9d90>", "<Shelf object at 0x7f0000000010>"),
        ("==== 1 failed in 0.03s =====", "== 1 failed in 61.20s (0:01:01) =="),
        ("Ran 2 tests in 0.001s", "Ran 2 tests in 0.012s"),
        ("✖ adds (1.2345ms)\n# duration_ms 41.2", "✖ adds (3ms)\n# duration_ms 7.9"),
        ("Time:        1.2 s", "Time:        11 s"),
        ("FAIL\tapp\t0.002s", "FAIL\tapp\t0.113s"),
        ("thread 'adds' (17) panicked", "thread 'adds' (23) panicked"),
        ("(node:12) Warning", "(node:731) Warning"),
        ("/tmp/tmpab_1cdef/x", "/tmp/tmpzz99yy88/x"),
        ("/tmp/pytest-of-me/pytest-0/t", "/tmp/pytest-of-you/pytest-14/t"),
        ("\x1b[31merror\x1b[0m\r\nnext", "error\nnext"),
    ],
)
def test_two_runs_read_the_same(once, again):
    assert repeatable(once, {}) == repeatable(again, {})


def test_what_a_test_is_about_is_kept():
    said = "assert parse('5s') == 5 != parse('1.5s'), 0xdeadbeef, '/tmp/data.csv', line 12"
    assert repeatable(said, {}) == said


def test_whole_paths_are_replaced_and_the_longest_first():
    said = repeatable("/h/u/env/a -I/h/u/b x/h/u /h/us", {"/h/u": "~", "/h/u/env": "<python>"})
    assert said == "<python>/a -I~/b x/h/u /h/us"


@pytest.mark.parametrize("chars", [50, 51, 999, 1000])
def test_a_cut_keeps_both_ends(chars):
    short = cut("first" + "." * 991 + "last", chars)
    assert (len(short), short[:5], short[-4:]) == (chars, "first", "last")
