"""One remote file system: its fsspec client, its URLs, and the few things in which protocols differ."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import fsspec
import huggingface_hub

from hf_lazydata.errors import MissingPackageError, OptionError, shown, without_credentials
from hf_lazydata.io import hub
from hf_lazydata.io.retrying import retried

Result = TypeVar("Result")
StorageOptions = Mapping[str, Any] | None

WEB = ("http", "https")

OBJECT_STORES = ("s3://", "gs://", "gcs://", "az://", "abfs://", "abfss://")
# For each way of signing a URL, its signature and all its parameters. None of those chooses the file.
SIGNING = {
    "x-amz-signature": "x-amz-.*|x-id",
    "x-goog-signature": "x-goog-.*",
    "signature": "signature|expires|awsaccesskeyid|googleaccessid|x-amz-security-token|policy|key-pair-id",
    "sig": "sig|s[veptrsi]|spr|sip|srt|skoid|sktid|sk[tesv]",
}
# What the file systems call a tag that changes with a file's contents.
VERSION_FIELDS = ("ETag", "etag", "blob_id", "xet_hash", "generation", "VersionId")
SHORTEST_SECRET = 6
# gcsfs keeps threads and gRPC channels for the whole process, which a forked child inherits dead.
NOT_ACROSS_FORK = ("gs", "gcs")

_clients: dict[tuple[int, str, str], Any] = {}
_lock = threading.Lock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def _first_user_of(*protocols: str) -> int | None:
    return next((process for process, protocol, _ in list(_clients) if protocol in protocols), None)


def may_fork() -> bool:
    return _first_user_of(*NOT_ACROSS_FORK) is None


class Status(NamedTuple):
    size: int
    version: str = ""  # empty if the service has none that can be trusted
    has_ranges: bool = True

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Status":
        version = str(next(filter(None, map(info.get, VERSION_FIELDS)), ""))
        return cls(info["size"], "" if version.startswith("W/") else version.strip('"'))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(part)


def _without_urls(record: logging.LogRecord) -> bool:
    record.msg, record.args, record.exc_info = shown(record.getMessage()), (), None
    return True


logging.getLogger("fsspec.http").addFilter(_without_urls)  # it logs each URL whole


def with_token(options: StorageOptions, token: str | bool | None) -> StorageOptions:
    """`options`, in which hf:// has the Hub token unless they name one."""
    if token is None:
        return options
    return {**(options or {}), "hf": {"token": token, **options_for("hf", options)}}


def options_for(protocol: str, options: StorageOptions) -> dict[str, Any]:
    """As in datasets, options stand either under a protocol's name or bare."""
    if not isinstance(options, Mapping | None):
        raise OptionError(f"storage_options must be a dict, not a {type(options).__name__}.")
    options, known = options or {}, fsspec.available_protocols()
    own = options[protocol] if isinstance(options.get(protocol), Mapping) else options
    # datasets adds an entry "hf" to any dict that it is given.
    return {name: value for name, value in own.items() if not (name in known and isinstance(value, Mapping))}


@dataclass(frozen=True)
class Service:
    protocol: str
    options: dict[str, Any] = field(repr=False)
    is_hub: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _service, (self.protocol, self.options, self.is_hub, dict(hub.commits) if self.is_hub else {})

    @classmethod
    def of(cls, url: str, options: StorageOptions) -> "Service":
        protocol = url.partition("://")[0].lower()
        try:
            kind = fsspec.get_filesystem_class(protocol)
        except ImportError as error:
            remedy = "Run: pip install s3fs (the extra 's3')." if protocol.startswith("s3") else shown(error)
            raise MissingPackageError(f"{protocol}:// needs a package that is not installed. {remedy}") from None
        except ValueError:
            raise OptionError(f"{shown(url)} has no protocol that fsspec knows. Use one such as s3://.") from None
        own = kind._get_kwargs_from_urls(url) | options_for(protocol, options)
        # A signature is over the URL as it was written, so that must not be quoted again.
        return cls(protocol, {"encoded": "?" in url, **own} if protocol in WEB else own, hub.is_repository(url))

    def _connect(self) -> Any:
        if self.protocol in NOT_ACROSS_FORK and _first_user_of(*NOT_ACROSS_FORK) not in (None, os.getpid()):
            raise OptionError(
                f"{self.protocol}:// was used before this process was forked, and its client would hang here. Start "
                "workers by spawning, as with DataLoader(..., multiprocessing_context='spawn')."
            )
        options = dict(self.options)
        if self.is_hub:
            return hub.HubFiles(**options)
        if self.protocol in WEB:
            import aiohttp

            timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
            client = {"trust_env": True, "auto_decompress": False, "timeout": timeout}
            options["client_kwargs"] = client | options.get("client_kwargs", {})
            options["headers"] = {"Accept-Encoding": "identity", **options.get("headers", {})}
        # A client of our own, with no remembered listing that could be stale.
        return fsspec.filesystem(self.protocol, skip_instance_cache=True, use_listings_cache=False, **options)

    @property
    def fs(self) -> Any:
        key = os.getpid(), self.protocol, repr((self.options, self.is_hub and huggingface_hub.constants.ENDPOINT))
        with _lock:
            if key not in _clients:
                _clients[key] = self._connect()
            return _clients[key]

    def call(self, action: Callable[[Any], Result], name: str, *secrets: str) -> Result:
        hidden = (each for each in (*secrets, *_strings(self.options)) if len(each) >= SHORTEST_SECRET)
        return retried(lambda: action(self.fs), name, hidden)

    def stream(self, path: str, **headers: str) -> Any:
        """One GET request to a web server."""
        return self.fs.open(path, "rb", block_size=0, size=1, headers=self.fs.kwargs["headers"] | headers)

    def _web_status(self, path: str) -> Status:
        """By a GET of one byte: signed URLs refuse HEAD, and only trying shows whether a server gives ranges."""
        try:
            file = self.stream(path, Range="bytes=0-0")
        except Exception as error:
            if getattr(error, "status", None) != 416:  # an empty file has no first byte
                raise
            return Status(0)
        with file:
            headers, has_ranges = file.r.headers, file.r.status == 206
            size = headers.get("Content-Range" if has_ranges else "Content-Length", "").rpartition("/")[2]
        if not size.isdigit():
            with self.stream(path) as file:
                size = sum(map(len, iter(lambda: file.read(1 << 20), b"")))
        return Status.of({"size": int(size), "ETag": headers.get("ETag")})._replace(has_ranges=has_ranges)

    def status(self, path: str) -> Status | None:
        """None for a folder."""
        if self.protocol in WEB:
            return self._web_status(path)
        info = self.fs.info(path, **({"refresh": True, "expand_info": True} if self.protocol == "hf" else {}))
        return None if info["type"] == "directory" else Status.of(info)


def _service(protocol: str, options: dict[str, Any], is_hub: bool, commits: dict[str, str]) -> Service:
    hub.commits.update(commits)
    return Service(protocol, options, is_hub)


def is_url(name: object) -> bool:
    return isinstance(name, str) and re.match(r"(?!file:)[\w+.-]+(::[\w+.:-]+)?://", name) is not None


def unsigned(text: str) -> str:
    """A web address without its login and signature. Other text stays as it is."""
    if not text.startswith(("http://", "https://")):
        return text
    address, _, query = text.partition("?")
    given = [(each.partition("=")[0].lower(), each) for each in query.split("&") if each]
    signing = "|".join(SIGNING[name] for name, _ in given if name in SIGNING)
    rest = [each for name, each in given if not re.fullmatch(signing, name)]
    return without_credentials(address) + "?" * bool(rest) + "&".join(rest)
