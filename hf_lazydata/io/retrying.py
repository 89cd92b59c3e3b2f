"""Which faults of a remote service are worth another try, and how the rest are told without their secrets."""

import errno
import random
import re
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from hf_lazydata.errors import LazyDataError, NotFoundError, RemoteError, log, shown

Result = TypeVar("Result")

PAUSES = (0.5, 1, 2, 4, 8, 15)
LONGEST_WAIT = 900
PASSING_STATUSES = (408, 429)
# The clients share no base class, and importing them all to name their errors would need them all installed.
PASSING_NAMES = re.compile("Connect|Timeout|Payload|Protocol|Incomplete|Streaming|Network|Transport|ClientOSError")
PASSING_ERRNOS = (errno.EIO, errno.EBUSY, errno.ETIMEDOUT, getattr(errno, "EREMOTEIO", errno.EIO))


def _causes(error: BaseException | None) -> Iterable[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    """Of the HTTP reply behind an error of aiohttp, httpx or botocore."""
    for each in _causes(error):
        response = getattr(each, "response", None)
        if isinstance(response, dict):
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
        if isinstance(status := getattr(each, "status", None) or getattr(response, "status_code", None), int):
            return status
    return None


def is_unreachable(error: Exception) -> bool:
    return any(PASSING_NAMES.search(kind.__name__) for each in _causes(error) for kind in type(each).__mro__)


def _asked_to_wait(error: Exception) -> float:
    """The seconds in a reply's Retry-After, or in its RateLimit where nothing of a quota is left."""
    for each in _causes(error):
        if headers := getattr(each, "headers", None) or getattr(getattr(each, "response", None), "headers", None):
            waits = re.findall(r"r=0\s*;\s*t=(\d+)", headers.get("RateLimit", ""))
            return min(max(map(int, [0, *waits, *re.findall(r"^\d+$", headers.get("Retry-After", ""))])), LONGEST_WAIT)
    return 0


def _may_pass(error: Exception) -> bool:
    if is_unreachable(error):
        return True
    status = _status(error)
    return status >= 500 or status in PASSING_STATUSES if status else getattr(error, "errno", 0) in PASSING_ERRNOS


def _explained(error: Exception, name: str, secrets: Iterable[str]) -> LazyDataError:
    status, text = _status(error), " ".join(f"{type(error).__name__}: {error}".split())
    for secret in secrets:
        text = text.replace(secret, "***")
    if _may_pass(error):
        remedy = f"It was tried {len(PAUSES) + 1} times. Finished jobs are kept: run again once the service answers"
    elif isinstance(error, FileNotFoundError) or status == 404:
        return NotFoundError(f"There is nothing at {shown(name)}. Check the URL, and that you have access to it.")
    elif isinstance(error, PermissionError) or status in (401, 403) or "Credentials" in type(error).__name__:
        remedy = "Pass credentials in storage_options= or token=, or renew the signed URL"
    else:
        remedy = 'Check the URL and storage_options. Options for one protocol go under its name, as in {"s3": {...}}'
    return RemoteError(f"{shown(name)} failed ({shown(text[:300])}). {remedy}.")


def retried(call: Callable[[], Result], name: str, secrets: Iterable[str] = ()) -> Result:
    """The error that is raised has no cause attached, since a traceback would print the URL that is in it."""
    for pause in (*PAUSES, None):
        try:
            return call()
        except LazyDataError:
            raise
        except Exception as error:
            if pause is None or not _may_pass(error):
                failure = _explained(error, name, secrets)
                break
            if (asked := _asked_to_wait(error)) > pause:
                log.warning(f"The service of {shown(name)} asks to wait {asked:.0f} s, as its quota is used up.")
        time.sleep(asked + pause * random.uniform(0.5, 1))
    raise failure
