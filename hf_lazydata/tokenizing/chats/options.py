"""How chats are rendered, and what is learned of them."""

import datetime
from dataclasses import dataclass
from typing import Any, Literal

from hf_lazydata.errors import OptionError
from hf_lazydata.options import Options
from hf_lazydata.sources.columns import BadRecord
from hf_lazydata.tokenizing.chats.records import variables_in


@dataclass(frozen=True, kw_only=True)
class TemplateOptions(Options):
    """
    Attributes:
        messages_column: The column that holds a chat's messages, if it is not "messages" or "conversations".
        chat_template: In place of the tokenizer's: Jinja text, a file of it, or the name of one of its templates.
        chat_template_kwargs: Variables for the template, such as `enable_thinking`. A record's own come first.
        learn: Which replies of a chat carry loss: "all", or only the "last".
        date: The day that a template takes for today, such as "2026-03-01". By default, the day on which this cache
            first met the template.
    """

    messages_column: str | None = None
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    learn: Literal["all", "last"] = "all"
    date: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.messages_column, str | None):
            raise OptionError(f"messages_column must be the name of one column, not {self.messages_column!r}.")
        try:
            variables_in(self.chat_template_kwargs)
        except BadRecord as problem:
            raise OptionError(f"{problem.cause}. {problem.remedy}.") from None
        try:
            day = self.date and datetime.date.fromisoformat(str(self.date)[:10]).isoformat()
        except ValueError:
            raise OptionError(f"date must be a day such as '2026-03-01', not {self.date!r}.") from None
        object.__setattr__(self, "date", day)
