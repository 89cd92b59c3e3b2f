import pytest

from hf_lazydata import LazyDataError
from tests.support.reading import read
from tests.support.texts import write


@pytest.fixture(params=[3, 10**6])
def texts_in(tmp_path, small_blocks, request):
    small_blocks(request.param)
    return lambda data, **options: write(tmp_path / "a.json", data) and read(tmp_path / "a.json", **options)


def test_records_strings_and_nothing(texts_in):
    assert texts_in('\ufeff \r\n[{"text": "a", "n": NaN}, "b" , {"Text": null}]\n')[0] == ["a", "b", None]
    assert texts_in("[ ]")[0] == []


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ('{"text": 12345}', "in item 2, 'text' is a number"),
        ("12345", "in item 2, the record is a number"),
        ('{"text": "\\ud800"}', "lone surrogate"),
        ('{"text": "bad \\q escape"}', "in item 2, this is not valid JSON"),
        ('{"text": "x", "tags": [oops]}', "in item 2, this is not valid JSON"),
    ],
)
def test_a_bad_item_is_located_or_skipped_alone(texts_in, item, message):
    data = f'[\n{{"text": "a"}},\n{item},\n{{"text": "b"}}\n]'
    with pytest.raises(LazyDataError, match=f"line 3: .*{message}"):
        texts_in(data)
    assert texts_in(data, on_bad_records="skip") == (["a", "b"], [3])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('[{"text": "a"b"}, {"text": "c"}, {"text": "d"e"}, {"text": "f"}]', "its end is unclear"),
        ('[{"text": "a"} {"text": "b"}]', "a comma is missing after item 1"),
        ('[{"text": "a"}]\n[{"text": "b"}]', "line 2: more follows"),
    ],
)
def test_skipping_never_takes_good_records_along(texts_in, data, message):
    with pytest.raises(LazyDataError, match=message):
        texts_in(data, on_bad_records="skip")


@pytest.mark.parametrize("end", ["", ",", ', {"text": "b'])
def test_an_array_that_is_cut_off(texts_in, end):
    assert texts_in('[{"text": "a"}' + end, on_bad_records="skip") == (["a"], [1])
