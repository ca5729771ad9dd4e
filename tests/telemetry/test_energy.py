import time

import pytest

from fairtrial.telemetry.energy import Meter, Reading

RANGE = 262_143_328_850
ZONES = {
    "intel-rapl:0": "package-0",
    "intel-rapl:1": "package-1",
    "intel-rapl:0:0": "core",
    "intel-rapl:2": "psys",
    "intel-rapl-mmio:0": "package-0",
}


@pytest.fixture
def burn(tmp_path):
    """A powercap tree, and a way to add microjoules to each of its zones."""
    for zone, name in ZONES.items():
        (tmp_path / zone).mkdir()
        for file, value in {
            "name": name,
            "max_energy_range_uj": RANGE,
            "energy_uj": RANGE - 5_000_000,
        }.items():
            (tmp_path / zone / file).write_text(f"{value}\n")

    def add(microjoules):
        for file in tmp_path.glob("*/energy_uj"):
            file.write_text(f"{(int(file.read_text()) + microjoules) % RANGE}\n")

    return add


def test_packages_are_summed_across_a_wrap(tmp_path, burn, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: burn(1))
    meter = Meter([], tmp_path)
    start = meter.read()
    burn(12_000_000)
    end = meter.read()
    assert end.counts[0] < start.counts[0]
    assert meter.joules(start, end) == 24
    assert meter.joules(start, Reading(start.at + 3600, end.counts)) is None
    (tmp_path / "intel-rapl:1/energy_uj").unlink()
    assert meter.joules(start, meter.read()) is None


def test_a_counter_that_stands_still_or_is_absent_measures_nothing(tmp_path, burn):
    assert Meter([], tmp_path).read() is None
    assert Meter([], tmp_path / "absent").read() is None


def test_cards_are_summed_and_one_without_a_counter_spoils_the_sum(cards):
    cards.set(0, watts=100)
    cards.set(1, watts=200)
    joules, least, most, partial = cards.ask(
        "import time; from fairtrial.telemetry.energy import Meter\n"
        "meter = Meter([0, 1]); before = time.monotonic(); start = meter.read(); time.sleep(0.2)\n"
        "end = meter.read(); result = meter.joules(start, end), 0.2, end.at - before, Meter([0, 2]).read()"
    )
    assert 300 * (least - 0.002) < joules < 300 * (most + 0.002)
    assert partial is None
