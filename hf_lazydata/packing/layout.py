"""What every way of making rows offers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Protocol

from hf_lazydata.chunks import Chunk
from hf_lazydata.ragged import Ragged

MAX_BLOCK_SIZE = 2**30


class Layout(Protocol):
    """A frozen dataclass: its fields say all that decides the rows."""

    @property
    def is_view(self) -> bool:
        """Whether the rows are slices of the stored ids, so that nothing has to be written."""

    @property
    def has_labels(self) -> bool: ...

    def rows(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[Ragged]:
        """The rows of stored documents. `counts` gets the tokens dropped, by reason, and those "added" or removed."""
