"""Our errors and our log. Each error derives from `LazyDataError` and from the built-in that fits."""

import logging
import re

log = logging.getLogger("hf_lazydata")

# The login of a URL. In the Hub's, @ names a revision, and in Azure's a container. A Path makes one slash of the two.
_NO_LOGIN = r"(?<!\bhf)(?!(?:(?<=abfs)|(?<=abfss)|(?<=\baz))://[a-z0-9$-]+@)"
_LOGIN = re.compile(_NO_LOGIN + r"(://|(?<=http):/|(?<=https):/)(?:[^/\s@?]*|[^/\s:@]*:(?!\d+[/?])[^\s@]*)@")
# The query of a web address, or of any other if it has a value. In a bucket's URL, ? alone is a wildcard.
_QUERY = re.compile(r"(https?:/[^\s?]*|\w:/[^\s?]*(?=\?[\w-]+=))\?[^\s'\"]*", re.IGNORECASE)


class LazyDataError(Exception):
    """The base of every error that hf_lazydata raises on purpose.

    >>> try:
    ...     lazy.tokenize("missing.txt", "openai-community/gpt2")
    ... except lazy.LazyDataError as error:
    ...     print(error)
    No file matches 'missing.txt' in ... Check the path.
    """


class OptionError(LazyDataError, ValueError):
    """An option is unknown, or its value cannot work."""


class NotFoundError(LazyDataError, FileNotFoundError):
    """A file, store or tokenizer is not there."""


class ExistsError(LazyDataError, FileExistsError):
    """Something is in the way of what is to be written."""


class OutOfRangeError(LazyDataError, IndexError):
    """An index lies outside the data."""


class InputError(LazyDataError, ValueError):
    """The input cannot be read as asked."""


class MissingColumnError(InputError):
    """The input has no column of the name that was asked for."""


class TooLittleError(InputError):
    """The input makes no row. For one worker's share of a stream, that is no fault."""


class ChangedInputError(LazyDataError, RuntimeError):
    """A file changed while it was being read."""

    @classmethod
    def of(cls, file: str) -> "ChangedInputError":
        return cls(
            f"{file} changed while it was being read, so nothing of this reading was stored. "
            "Run again once the file is complete."
        )


class TokenizerError(LazyDataError, ValueError):
    """The tokenizer cannot be used, or failed on a text."""


class StorageError(LazyDataError, OSError):
    """Stored data is damaged, or cannot be written."""


class RemoteError(LazyDataError, ConnectionError):
    """A remote service refused a request, or kept failing."""


class FormatVersionError(LazyDataError, ValueError):
    """Stored data was written by a newer release."""


class WorkerError(LazyDataError, RuntimeError):
    """A worker process died."""


class ScriptError(LazyDataError, RuntimeError):
    """A builder or a dataset script cannot run as it is."""


class UntrustedScriptError(LazyDataError, ValueError):
    """A script was asked for without `trust_remote_code=True`."""


class MissingPackageError(LazyDataError, ModuleNotFoundError):
    """A package that is needed here is not installed."""


def without_credentials(text: str) -> str:
    return _QUERY.sub(r"\1", _LOGIN.sub(r"\1", text)) if ":/" in text else text


def shown(name: object) -> str:
    """A user's file name or text, safe to print: no control character and no credential in a URL gets through."""
    text = without_credentials(str(name))
    return text if text.isprintable() else repr(text)


class ReleaseError(LazyDataError, ImportError):
    """A dependency, or the system, is not one that we can work with."""
