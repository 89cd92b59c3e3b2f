"""Where every document and token went."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hf_lazydata.errors import log, shown
from hf_lazydata.sources.company import PassedOver, loss_among

OVER_BUDGET = "over_budget"
EXPECTED = ("blank", "last_partial_block", "other_split", "filtered", "duplicate", "excluded", OVER_BUDGET)


class SkippedRecord(NamedTuple):
    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.line}: {shown(self.cause)}"


def labelled(lines: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<10} {text}" for label, text in lines)


def _reasons(dropped: dict[str, int]) -> str:
    listed = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items())
    return f"{sum(dropped.values()):,} dropped" + (f" ({listed})" if listed else "")


@dataclass(frozen=True, kw_only=True)
class Report:
    """The accounts of a store or of a dataset made from one. They balance:

        documents_read == documents_kept + sum(documents_dropped.values())
        tokens_read + special_tokens_added + tokens_repeated == tokens_kept + sum(tokens_dropped.values())

    >>> store.report.documents_read, store.report.documents_kept
    (9, 8)
    """

    tokenizer: str = "unknown"
    engine: str = "none"
    why_slow: str | None = None  # why the engine is the reference, if it is
    redone_by_reference: int = 0  # texts that a fast engine was not trusted with
    text_bytes: int
    documents_read: int
    documents_kept: int
    documents_dropped: dict[str, int] = field(default_factory=dict)
    tokens_read: int
    special_tokens_added: int
    tokens_repeated: int = 0  # by overlapping windows
    literal_eos: int = 0  # EOS tokens in the text itself, which are no boundaries
    unknown_tokens: int = 0
    tokens_kept: int
    tokens_dropped: dict[str, int] = field(default_factory=dict)
    divided_chats: int = 0  # those that became several documents, since the template rewrites earlier replies
    extra_documents: int = 0  # how many more that made; they are among `documents_read`
    left_out: dict[str, int] = field(default_factory=dict)  # chats, by the part that their template does not write
    skipped: list[SkippedRecord] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)  # files that were found, and are not the corpus
    rows: int | None = None
    jobs: int = 0
    jobs_run: int = 0  # by the call that opened the store; the others were in the cache

    @classmethod
    def of_rows(cls, rows: int, tokens: int, added: int = 0, text_bytes: int = 0) -> "Report":
        """For data that we did not tokenize."""
        return cls(
            text_bytes=text_bytes,
            documents_read=rows,
            documents_kept=rows,
            tokens_read=tokens - added,
            special_tokens_added=added,
            tokens_kept=tokens,
        )

    def _left_out(self) -> list[str]:
        return [f"leaves {shown(part)} out of {count:,} chats" for part, count in sorted(self.left_out.items())]

    def lines(self) -> list[tuple[str, str]]:
        engine = self.engine + (f", because {shown(self.why_slow)}" if self.why_slow else "")
        if self.redone_by_reference:
            engine += f" ({self.redone_by_reference:,} texts by the reference)"
        repeated = f" + {self.tokens_repeated:,} repeated" if self.tokens_repeated else ""
        jobs = f"{self.jobs_run:,} run, {self.jobs - self.jobs_run:,} reused"
        divided = f"{self.divided_chats:,} chats into {self.divided_chats + self.extra_documents:,} documents"
        return [
            *([("tokenizer", shown(self.tokenizer)), ("engine", engine), ("jobs", jobs)] if self.jobs else []),
            *([("text", f"{self.text_bytes:,} bytes")] if self.text_bytes else []),
            (
                "documents",
                f"{self.documents_read:,} read = {self.documents_kept:,} kept + {_reasons(self.documents_dropped)}",
            ),
            (
                "tokens",
                f"{self.tokens_read:,} read + {self.special_tokens_added:,} special{repeated} = "
                f"{self.tokens_kept:,} kept + {_reasons(self.tokens_dropped)}",
            ),
            *([("EOS", f"{self.literal_eos:,} inside documents")] if self.literal_eos else []),
            *([("divided", divided)] if self.divided_chats else []),
            *(("template", text) for text in self._left_out()),
            *([("rows", f"{self.rows:,}")] if self.rows is not None else []),
            *(("skipped", str(record)) for record in self.skipped[:10]),
            *([("skipped", f"and {len(self.skipped) - 10:,} more")] if len(self.skipped) > 10 else []),
            *(("passed", str(file)) for file in self.passed_over[:10]),
            *([("passed", f"and {len(self.passed_over) - 10:,} more")] if len(self.passed_over) > 10 else []),
        ]

    def tell_losses(self, name: object) -> None:
        """Log one line, if more was lost than anyone expects."""
        documents, tokens = (
            {reason: count for reason, count in each.items() if reason not in EXPECTED}
            for each in (self.documents_dropped, self.tokens_dropped)
        )
        losses = [
            documents and f"of {self.documents_read:,} documents, {_reasons(documents)}",
            tokens and f"of {self.tokens_read:,} tokens, {_reasons(tokens)}",
            loss_among(self.passed_over),
            *(f"the chat template {text}" for text in self._left_out()),
        ]
        if any(losses):
            log.warning(f"{shown(name)}: {'; '.join(map(str, filter(None, losses)))}. lazy.inspect tells more.")

    def __str__(self) -> str:
        return labelled(self.lines())
