"""The search for code points on which a fast engine is in doubt."""

import random

import pyarrow as pa
import pytest

from hf_lazydata.base.ragged import Ragged
from hf_lazydata.engines import unicode

MEMBERS = "\u0295\u088f\ua7ce\U00011de0"


@pytest.mark.parametrize("seed", range(20))
def test_a_member_is_found_wherever_it_lies(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(unicode, "STRETCH", rng.choice([1, 5, 16, 2048]))
    monkeypatch.setattr(unicode, "STRETCHES_AT_ONCE", 3)
    members = rng.sample(MEMBERS, rng.randint(0, 4))
    letters = "a" * 200 + MEMBERS + "é\u0296\u088e灯\U00011de1"
    texts = ["".join(rng.choices(letters, k=rng.randrange(60))) for _ in range(rng.choice([1, 200]))]
    points = unicode.CodePoints(" ".join(f"{ord(member):X}" for member in members))
    found = points.rows_with_any(Ragged.from_binary(pa.array(texts, pa.large_string())))
    assert found.tolist() == [row for row, text in enumerate(texts) if set(text) & set(members)]
