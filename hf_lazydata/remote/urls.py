"""What can be told from the text of a URL."""

import re

from hf_lazydata.errors import without_credentials

BUCKETS = ("s3://", "gs://", "gcs://", "az://", "abfs://")
# For each way of signing a URL, its signature and all its parameters. None of those chooses the file.
SIGNING = {
    "x-amz-signature": "x-amz-.*|x-id",
    "x-goog-signature": "x-goog-.*",
    "signature": "signature|expires|awsaccesskeyid|googleaccessid|x-amz-security-token|policy|key-pair-id",
    "sig": "sig|s[veptrsi]|spr|sip|srt|skoid|sktid|sk[tesv]",
}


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
