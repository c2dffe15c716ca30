"""Finding, downloading and loading an embedding model, once per process."""

import contextlib
import functools
import logging
import os
import threading
import time
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from soul_mcp.config import DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL, absolute
from soul_mcp.search.embedding import slimming
from soul_mcp.search.embedding.folder import (
    POOLING_SETTINGS,
    PREFIX_SETTINGS,
    TOKENIZER,
    WEIGHTS,
    ModelFolder,
    weights_in,
)
from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id
from soul_mcp.store.failing import Failing
from soul_mcp.store.secrets import masked

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# For this long after a failure, the process does not try again, and no command waits for the model.
_RETRY_SECONDS = 600
# While it is not on this machine, we look this often whether another process has fetched it.
_LOOK_AGAIN_SECONDS = 10
# A wait this long is a person's. Background work waits in shorter steps.
_NOTICEABLE_SECONDS = 2
_CAUSE_CHARS = 200

_DOWNLOAD_ADVICE = "Check the network and its proxy. The next server that starts tries again."
_FILES_ADVICE = "Check the model's files, and SOUL_EMBEDDING_MODEL and SOUL_MULTILINGUAL_MODEL."
_RUNTIME_ADVICE = "Install the latest Microsoft Visual C++ Redistributable, which onnxruntime needs."

_log = logging.getLogger(__name__)


class ModelSource:
    """`name` is a model's name on the hub, or its folder. After a try that failed, `problem` says why."""

    def __init__(self, name: str, cache: Path) -> None:
        self.name = name
        self.embedder: Embedder | None = None
        self.folder: Path | None = None
        self.problem: str | None = None
        self._cache = cache
        # Remembers where the hub's client put the model, as importing that client is slow.
        self._pointer = cache / "models" / stable_id(name)
        self._failing = Failing.in_cache(cache, "embedding", name)
        self._loading = threading.Lock()
        self._download: threading.Thread | None = None
        self._found: Path | None = None
        self._next_try = 0.0
        self._next_look = 0.0

    @property
    def downloading(self) -> bool:
        return bool(self._download and self._download.is_alive())

    def fetch(self, download: bool = True, wait: float = 0) -> bool:
        """Whether the model's files are on this machine and ready, or are so within `wait` seconds.

        Without `download`, no slow work is begun.
        """
        is_noticeable = wait >= _NOTICEABLE_SECONDS
        with self._loading:
            if not self.folder and not self.downloading and time.monotonic() >= self._next_look:
                self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS
                self._found = self._find()
            if not self.folder and not self._found and is_noticeable and self._failed_lately():
                return False
            if not self.folder and not self.downloading and time.monotonic() >= self._next_try:
                if self._found and not (download and slimming.is_due(self._found / TOKENIZER, self._cache)):
                    self.folder = self._found
                elif download:
                    self._download = threading.Thread(target=self._prepare, name="model download", daemon=True)
                    self._download.start()
        if self._download and self.downloading:
            if is_noticeable and not self._found:
                self._wait_aloud(self._download, wait)
            else:
                self._download.join(wait)
        return self.folder is not None

    def load(self, download: bool = True, wait: float = 0) -> "Embedder | None":
        """The model, if `fetch` finds it and it can be loaded."""
        if not self.embedder and self.fetch(download, wait):
            with self._loading:
                if not self.embedder and self.folder:
                    self._open(self.folder)
        return self.embedder

    def unload(self) -> None:
        self.embedder = None

    def _wait_aloud(self, download: threading.Thread, seconds: float) -> None:
        """Tell the person what the wait is for. If it is in vain, that is noted, and spares the next command."""
        _log.warning("Downloading the embedding model %s. This is needed only once.", self.name)
        download.join(seconds)
        if download.is_alive():
            self._fail("downloaded", f"it had not arrived after {seconds:.0f} s", _DOWNLOAD_ADVICE)
        if not self.folder:
            _log.warning("%s", self.problem)

    def _failed_lately(self) -> bool:
        """Processes share this, so that one command waits for a hub that is down, and not each."""
        failure = self._failing.read()
        if not failure or not 0 <= time.time() - failure.last < _RETRY_SECONDS:
            return False
        if self.problem != failure.cause:
            self.problem = failure.cause
            _log.warning("%s", self.problem)
        return True

    def _find(self) -> Path | None:
        # A name is not resolved until it is known to be a path: that fails if the working directory was deleted.
        if self.name.startswith((".", "~", "${HOME}")) or os.path.isabs(self.name) or os.path.isdir(self.name):
            with contextlib.suppress(OSError):
                return absolute(self.name)
            return Path(self.name)
        with contextlib.suppress(OSError, ValueError):
            if weights_in(folder := Path(self._pointer.read_text(encoding="utf-8"))):
                return folder
        with contextlib.suppress(OSError, ValueError):
            return self._from_hub(only_cached=True)
        return None

    def _from_hub(self, only_cached: bool) -> Path:
        import huggingface_hub as hub
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        # The default models are public, so the user's token stays at home. Another model may need it.
        token = False if self.name in (DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL) else None

        def fetch(name: str) -> Path | None:
            """None if the model has no such file."""
            if only_cached:
                found = hub.try_to_load_from_cache(self.name, name)
                return Path(found) if isinstance(found, str) else None
            # The download itself would retry for minutes before it named a cause, and takes a mirror's plain 404
            # for a fault of the network. This asks once.
            try:
                hub.get_hf_file_metadata(hub.hf_hub_url(self.name, name), token=token)
            except hub.errors.HfHubHTTPError as error:
                if error.response.status_code == HTTPStatus.NOT_FOUND:
                    return None
                raise
            return Path(hub.hf_hub_download(self.name, name, token=token))

        if not (tokenizer := fetch(TOKENIZER)):
            raise FileNotFoundError(f"the hub has no {TOKENIZER} under that name")
        # The weights come last, so that a folder which has them is complete. The English default has no settings.
        if self.name != DEFAULT_EMBEDDING_MODEL:
            fetch(POOLING_SETTINGS)
            fetch(PREFIX_SETTINGS)
        if not any(map(fetch, WEIGHTS)):
            raise FileNotFoundError("it has no ONNX weights")
        with contextlib.suppress(OSError):
            disk.replace(self._pointer, str(tokenizer.parent).encode())
        return tokenizer.parent

    def _prepare(self) -> None:
        try:
            folder = self._found or self._from_hub(only_cached=False)
            if slimming.is_due(folder / TOKENIZER, self._cache):
                slimming.slim(folder / TOKENIZER, self._cache)
            self.folder = folder
        # The hub's client raises its own errors and those of its HTTP library.
        except Exception as error:
            # It wraps the error that says what went wrong in a long one of its own.
            self._fail("downloaded", str(error.__cause__ or error), _DOWNLOAD_ADVICE)

    def _open(self, folder: Path) -> None:
        try:
            files = ModelFolder.read(folder)
            from soul_mcp.search.embedding.embedder import Embedder

            self.embedder, self.problem = Embedder(files, slimming.best_copy(files.tokenizer, self._cache)), None
            self._failing.clear()
        # onnxruntime and tokenizers raise plain Exception for a file that they cannot read.
        except Exception as error:
            self.folder = None
            self._fail("loaded", str(error), _RUNTIME_ADVICE if "DLL load failed" in str(error) else _FILES_ADVICE)

    def _fail(self, step: str, cause: str, advice: str) -> None:
        self._next_try = time.monotonic() + _RETRY_SECONDS
        cause = masked(cause.strip().partition("\n")[0])[:_CAUSE_CHARS].rstrip(".")
        self.problem = f"The embedding model {self.name} could not be {step}: {cause}. {advice}"
        self._failing.add(self.problem)


@functools.cache
def model_source(name: str, cache: Path) -> ModelSource:
    return ModelSource(name, cache)
