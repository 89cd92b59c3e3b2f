import tracemalloc
from functools import partial

import numpy as np
import pytest

from hf_lazydata.base.order import Permutation
from hf_lazydata.loading.schedule import EvenBatches, Seat


@pytest.mark.parametrize("size", [1, 2, 17, 4096, 4097, 65_537, 300_000])
def test_it_is_a_permutation(size):
    assert np.array_equal(np.sort(Permutation(size, 0)[np.arange(size)]), np.arange(size))


def test_it_is_well_mixed():
    size = 100_000
    first, second = (Permutation(size, 0, epoch)[np.arange(size)] for epoch in (0, 1))
    for a, b in [(first, np.arange(size)), (first, second), (first[1:], first[:-1])]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.02


def test_it_never_changes():
    """Saved states depend on it."""
    assert Permutation(10, 0, 0)[np.arange(10)].tolist() == [5, 7, 4, 3, 6, 0, 2, 8, 1, 9]
    assert Permutation(10**9, 0, 0)[np.arange(3)].tolist() == [672788665, 60816605, 589113202]


def test_ten_billion_rows_take_no_memory_and_resume_at_once():
    tracemalloc.start()
    step = next(
        EvenBatches(10**10, 32, False, Seat(True, 0, 3, 8), partial(Permutation, 10**10, 0)).steps(
            epoch=5, position=9 * 10**9
        )
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(step.rows.tolist())) == 32 and step.position == 9 * 10**9 + 256 and peak < 3_000_000
