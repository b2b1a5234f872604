"""What the scan driver does for every statistic: resumable tilings, the sample, and the time estimate."""

import itertools
import logging
import math
from types import SimpleNamespace

import pytest

from genokern import epistasis
from genokern.epistasis import driver
from genokern.epistasis.pair_scan import tiles as pair_tiles
from genokern.epistasis.pair_scan.tiles import PairTileLimits, PairTiling
from genokern.epistasis.triple_scan.tiles import TripleTileLimits, TripleTiling
from genokern.runtime.runtime import Runtime
from tests.epistasis.helpers import generate_study

parametrize_set_bounds = pytest.mark.parametrize("set_bounds", [(45, 0), (20, 9)], ids=["no sets", "two sets"])


def create_scan_order(first_member_stop, last_member_start, variant_count=45):
    """Return the attributes of `PackedGenotypes` that a tiling reads."""
    return SimpleNamespace(
        variant_count=variant_count,
        complete_count=variant_count,
        first_member_stop=first_member_stop,
        last_member_start=last_member_start,
    )


def list_pairs(tiles):
    cells = (cell for tile in tiles for cell in itertools.product(tile.rows, tile.columns))
    return sorted((row, column) for row, column in cells if row < column)


@parametrize_set_bounds
def test_pair_tiling_resumes_after_any_tile(set_bounds, monkeypatch):
    monkeypatch.setattr(pair_tiles, "MAX_CANDIDATES", 30)
    tiling = PairTiling(create_scan_order(*set_bounds), PairTileLimits(2, 4, 6, 16), lambda: (0.0,) * 3)
    tiles = list(tiling.generate_tiles())
    first_member_stop, last_member_start = set_bounds
    assert list_pairs(tiles) == [
        (row, column)
        for row, column in itertools.combinations(range(45), 2)
        if row < first_member_stop and column >= last_member_start
    ]
    for next_index, tile in enumerate(tiles, 1):
        assert list_pairs(tiling.generate_tiles_after(tile)) == list_pairs(tiles[next_index:])


@parametrize_set_bounds
def test_triple_tiling_resumes_after_any_tile(set_bounds):
    tiling = TripleTiling(create_scan_order(*set_bounds), TripleTileLimits(5, 7, 16), lambda: 0.0)
    tiles = list(tiling.generate_tiles())
    first_member_stop, last_member_start = set_bounds
    assert sum(tile.size for tile in tiles) == sum(
        first < first_member_stop and third >= last_member_start
        for first, _, third in itertools.combinations(range(45), 3)
    )
    for next_index, tile in enumerate(tiles, 1):
        assert list(tiling.generate_tiles_after(tile)) == tiles[next_index:]


@pytest.mark.parametrize("member_count", [2, 3])
def test_common_corner_has_requested_number_of_combinations(member_count):
    corner = driver.find_common_corner(create_scan_order(5000, 0, 5000), member_count, 10**6)
    assert corner.first_member_start == corner.later_member_start
    assert math.comb(5000 - corner.later_member_start, member_count) == pytest.approx(10**6, rel=0.02)


@pytest.mark.parametrize(("function_name", "options"), [("pairs", {"p_value": 1}), ("triples", {})])
def test_sample_and_scan_share_inputs_and_device_cache(function_name, options, monkeypatch):
    stages = []
    run_stage = Runtime.run

    def record_stage(runtime, stage, placement):
        stages.append(stage)
        return run_stage(runtime, stage, placement)

    monkeypatch.setattr(Runtime, "run", record_stage)
    monkeypatch.setattr(driver, "_MAX_UNSAMPLED_HITS", 0)
    getattr(epistasis, function_name)(*generate_study(1, 50, 20), top=5, **options)
    sample_stage, scan_stage = stages
    assert sample_stage.inputs is scan_stage.inputs
    assert sample_stage.resources.device_cache is scan_stage.resources.device_cache is not None


def test_long_scan_logs_its_estimated_time(caplog, monkeypatch):
    monkeypatch.setattr(driver, "_MIN_ANNOUNCED_SECONDS", 0)
    with caplog.at_level(logging.INFO, "genokern"):
        epistasis.triples(*generate_study(7, 50, 10, (0.4, 0.5)), device="cpu")
    assert "Testing 120 triples should take about 0 seconds on cpu" in caplog.text
