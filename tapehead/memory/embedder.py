"""A sentence-transformers model under ONNX Runtime. It needs the `semantic` extra."""

import os
from functools import lru_cache
from typing import Any

import xxhash

from tapehead import TapeError
from tapehead.engine import disk
from tapehead.extras import require
from tapehead.format import jsontext

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
SCALE = 127  # a vector is stored as signed bytes

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_TOKENS_MAX = 256


class ModelError(TapeError):
    """The embedding model cannot be found or run."""


class Embedder:
    """Texts go through one at a time, since padding in a batch would make a vector depend on its neighbours."""

    def __init__(self, model: str, download: bool) -> None:
        self._numpy = require("numpy", "semantic")
        runtime, tokenizers = require("onnxruntime", "semantic"), require("tokenizers", "semantic")
        graph = next(filter(None, (_fetch(model, name, download) for name in _GRAPHS)), None)
        vocabulary = graph and _fetch(model, "tokenizer.json", download)
        if not graph or not vocabulary:
            raise ModelError(
                "has no onnx/model.onnx and tokenizer.json on this machine.",
                model,
                hint='"tapehead worker --once --model NAME" takes a folder, '
                "or fetches a model from the Hugging Face hub.",
            )
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # texts side by side use the cores better
        options.log_severity_level = 4
        try:
            self._session = runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
            self._tokenizer = _tokenizer(tokenizers, vocabulary)
            self._first_token = _pools_first_token(_fetch(model, _POOLING, download))
            self.size = len(self.embed("a trial"))
        except Exception as error:  # both libraries raise plain Exceptions
            raise ModelError(f"cannot be run as an embedding model: {error}", model) from error
        self.fingerprint = _fingerprint(graph, vocabulary)

    def embed(self, text: str) -> bytes:
        numpy = self._numpy
        ids = numpy.array([self._tokenizer.encode(text).ids], dtype=numpy.int64)
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        inputs = {wanted.name: given[wanted.name] for wanted in self._session.get_inputs()}
        vector = self._session.run(None, inputs)[0][0]
        if vector.ndim == 2:
            vector = vector[0] if self._first_token else vector.mean(axis=0)
        # Scaled by its largest part, to use the whole byte; comparing divides by the length.
        return bytes(numpy.round(vector * (SCALE / (abs(vector).max() or 1))).astype(numpy.int8).tobytes())

    def embed_all(self, texts: list[str]) -> list[bytes]:
        """On every core. The model runs without the GIL."""
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        from tapehead.query import cores

        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(self.embed, texts))

    def similarities(self, query: bytes, vectors: bytes) -> Any:
        """The cosine of the query with each of the vectors, which are joined end to end."""
        numpy = self._numpy
        # Sums of byte products are exact in 32 bits, so a row's score never depends on its place.
        rows = numpy.frombuffer(vectors, numpy.int8).reshape(-1, self.size).astype(numpy.int32)
        wanted = numpy.frombuffer(query, numpy.int8).astype(numpy.int32)
        lengths = numpy.sqrt(numpy.einsum("ij,ij->i", rows, rows) * float(wanted @ wanted))
        return rows @ wanted / numpy.maximum(lengths, 1)


def check_extra() -> None:
    for module in ("numpy", "onnxruntime", "tokenizers"):
        require(module, "semantic")


@lru_cache(maxsize=2)
def _loaded(model: str, download: bool, file_times: object) -> Embedder:
    return Embedder(model, download)


def load(model: str, *, download: bool = False) -> Embedder:
    """The model in a folder or of a name on the hub. It is kept, until the folder's files change."""
    paths = (os.path.join(model, name) for name in (*_GRAPHS, "tokenizer.json"))
    return _loaded(model, download, tuple(disk.status_of(path).st_mtime_ns for path in paths if disk.is_file(path)))


def _fetch(model: str, name: str, download: bool) -> str | None:
    if os.path.isabs(model):
        return path if disk.is_file(path := os.path.join(model, name)) else None
    hub, hub_utils = require("huggingface_hub", "semantic"), require("huggingface_hub.utils", "semantic")
    try:
        if isinstance(cached := hub.try_to_load_from_cache(model, name), str):
            return cached
        return str(hub.hf_hub_download(model, name)) if download and cached is None else None
    except Exception as error:  # the client's own, and those of its HTTP library
        # The client's error for a hub that it cannot reach is a kind of its error for a missing file.
        unreachable = isinstance(error, hub_utils.LocalEntryNotFoundError)
        if name == _POOLING or (isinstance(error, hub_utils.EntryNotFoundError) and not unreachable):
            return None
        cause = str(error).strip().splitlines() or [type(error).__name__]
        raise ModelError(f"is no folder, and cannot be fetched from the Hugging Face hub: {cause[0]}", model) from error


def _tokenizer(tokenizers: Any, path: str) -> Any:
    """Padding and truncation are set in the JSON, since the calls for them changed with tokenizers 1.0."""
    config = jsontext.loads(disk.read_file(path))
    config["padding"] = None
    config["truncation"] = {"direction": "Right", "max_length": _TOKENS_MAX, "strategy": "LongestFirst", "stride": 0}
    tokenizer = tokenizers.Tokenizer.from_str(jsontext.dumps(config).decode())
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _pools_first_token(config: str | None) -> bool:
    return config is not None and jsontext.loads(disk.read_file(config)).get("pooling_mode_cls_token") is True


def _fingerprint(*paths: str) -> str:
    state = xxhash.xxh3_64()
    for path in paths:
        with disk.open_file(path) as file:
            while block := file.read(1 << 20):
                state.update(block)
    return state.hexdigest()
