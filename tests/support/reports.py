"""A report has to balance, and to agree with its dataset."""

import hf_lazydata as lazy
from tests.support import oracle


def balances(dataset):
    report = lazy.inspect(dataset)
    assert report.documents_read == report.documents_kept + sum(report.documents_dropped.values())
    assert report.tokens_read + report.special_tokens_added + report.tokens_repeated == report.tokens_kept + sum(
        report.tokens_dropped.values()
    )
    assert (report.rows, report.tokens_kept) == (
        len(dataset),
        sum(map(len, oracle.rows(map(oracle.unpadded, dataset)))),
    )
    return report
