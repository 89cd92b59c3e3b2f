import importlib.util
import os
import uuid

import datasets
import pytest

from hf_lazydata.io import retrying
from hf_lazydata.sources import streams
from tests.support import hub as stand_in
from tests.support import servers
from tests.support.tokenizers import GPT2, load

datasets.disable_progress_bars()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # botocore would ask there for a region or for credentials


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every test starts with an empty datasets cache, in the processes that it starts too."""
    folder = tmp_path / "cache"
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", folder)
    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", folder / "downloads")
    monkeypatch.setattr(datasets.config, "EXTRACTED_DATASETS_PATH", folder / "downloads" / "extracted")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(folder))
    monkeypatch.setattr(datasets.config, "HF_MODULES_CACHE", tmp_path / "modules")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)  # TRL reports its use otherwise
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    return folder


@pytest.fixture
def gpt2():
    return load(GPT2)


@pytest.fixture
def tiny():
    """A byte-level BPE that loads into an engine in no time."""
    return load("llama3")


@pytest.fixture
def small_blocks(monkeypatch):
    """Sets the size in which files are read, so that small files meet every boundary."""
    return lambda size: monkeypatch.setattr(streams, "BLOCK_BYTES", size)


@pytest.fixture(scope="session")
def s3_service():
    with servers.s3_server() as server:
        yield server


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", (0, 0, 0))
    if importlib.util.find_spec("s3fs"):
        monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)


@pytest.fixture
def s3(s3_service, quick_retries):
    """The server, with `bucket` the URL of an empty one."""
    s3_service.faults.clear()
    s3_service.fs.mkdir(name := f"bucket-{uuid.uuid4().hex[:8]}")
    s3_service.requests.clear()
    s3_service.bucket = f"s3://{name}"
    return s3_service


@pytest.fixture
def hub(tmp_path, monkeypatch, tiny, quick_retries):
    """The Hub's stand-in, in place of the Hub for this process."""
    with stand_in.serving() as hub:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        for module in ("constants", "file_download"):  # before release 1, the second has its own copy
            monkeypatch.setattr(f"huggingface_hub.{module}.HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", hub.url)
        monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        yield hub


@pytest.fixture
def old_files(monkeypatch):
    """As if every file had been written long ago."""
    monkeypatch.setattr("hf_lazydata.io.files.WRITEBACK_SECONDS", 0)
