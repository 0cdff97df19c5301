"""Conversion of Llama-architecture safetensors to one GGUF file, in chunks of a few megabytes."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray
from tqdm import tqdm  # type: ignore[import-untyped]

from gatewright.errors import UsageError

_JSON_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
_CHAT_TEMPLATE_FILE = "chat_template.jinja"
METADATA_FILES = (*_JSON_FILES, _CHAT_TEMPLATE_FILE)
_NUMPY_DTYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_MAX_CHUNK_VALUES = 1 << 17
_SMOLLM_PRE_TOKENIZER_STEPS = [("Digits", True), ("ByteLevel", True)]
_GPT2_PRE_TOKENIZER_STEPS = [("ByteLevel", True)]


@dataclass(frozen=True)
class ModelMetadata:
    """The contents of a repository's `METADATA_FILES`."""

    config: dict[str, Any]
    tokenizer: dict[str, Any]
    tokenizer_config: dict[str, Any]
    pre_tokenizer: str
    chat_template: str


@dataclass(frozen=True)
class _Tensor:
    """The location of one tensor in a safetensors file. `name` is its name in GGUF."""

    name: str
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read_chunks(self, row_multiple: int) -> Iterator[NDArray[np.float32]]:
        """Yield the values in chunks whose row count is a multiple of `row_multiple`."""
        width = self.shape[-1]
        rows_per_chunk = max(1, _MAX_CHUNK_VALUES // (width * row_multiple)) * row_multiple
        with self.file.open("rb") as stream:
            stream.seek(self.offset)
            for start in range(0, self.size, rows_per_chunk * width):
                count = min(rows_per_chunk * width, self.size - start)
                values = np.fromfile(stream, _NUMPY_DTYPES[self.dtype], count).reshape(count // width, width)
                if self.dtype == "BF16":
                    yield (values.astype(np.uint32) << 16).view(np.float32)
                else:
                    yield values.astype(np.float32)


def read_metadata(files: dict[str, Path]) -> ModelMetadata:
    """Read the metadata in `files`, which maps names in `METADATA_FILES` to paths.

    Raises:
        UsageError: The model has an unsupported feature. A conversion of it would load but generate wrong output.
    """
    documents: list[dict[str, Any]] = [
        json.loads(files[name].read_bytes()) if name in files else {} for name in _JSON_FILES
    ]
    config, tokenizer, tokenizer_config = documents
    chat_template = tokenizer_config.get("chat_template")
    if _CHAT_TEMPLATE_FILE in files:
        chat_template = files[_CHAT_TEMPLATE_FILE].read_text(encoding="utf-8")
    if config.get("model_type") != "llama":
        raise _build_unsupported_error(f"its architecture is {config.get('model_type', 'not stated')}, not llama")
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {"rope_type": "default"}
    if rope.get("rope_type") != "default":
        raise _build_unsupported_error("it uses RoPE scaling")
    if config.get("quantization_config") or config.get("attention_bias") or config.get("mlp_bias"):
        raise _build_unsupported_error("its weights are already quantized, or have biases")
    pre_tokenizer = _identify_pre_tokenizer(tokenizer)
    if not isinstance(chat_template, str):
        raise _build_unsupported_error("it has no chat template")
    config.setdefault("rope_theta", rope.get("rope_theta", 10000.0))
    config.setdefault("num_key_value_heads", config["num_attention_heads"])
    return ModelMetadata(config, tokenizer, tokenizer_config, pre_tokenizer, chat_template)


def _identify_pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    """Return llama.cpp's name for the pre-tokenizer, or raise `UsageError` if it is unsupported."""
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    steps = [
        (step.get("type"), step.get("individual_digits", step.get("use_regex", True)))
        for step in pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    ]
    if tokenizer.get("normalizer") or steps not in (_SMOLLM_PRE_TOKENIZER_STEPS, _GPT2_PRE_TOKENIZER_STEPS):
        raise _build_unsupported_error("its tokenizer is not the byte-level BPE of SmolLM or GPT-2")
    return "smollm" if steps == _SMOLLM_PRE_TOKENIZER_STEPS else "gpt-2"


def _build_unsupported_error(cause: str) -> UsageError:
    return UsageError(
        f"The model cannot be converted to GGUF: {cause}.",
        code="unsupported_model",
        hint="Use a GGUF file of the model, or a repository that has one.",
    )


def convert_to_gguf(metadata: ModelMetadata, weights_files: list[Path], output_file: Path) -> None:
    """Quantize the safetensors in `weights_files`, and write them with `metadata` to `output_file`."""
    config = metadata.config
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [tensor for file in weights_files for tensor in _iterate_tensors(file, name_map)]
    weight_count = sum(tensor.size for tensor in tensors)
    # A model with under a billion weights is fast at 8 bits, and loses too much quality at 4 bits.
    layer_type = GGMLQuantizationType.Q4_0 if weight_count > 1e9 else GGMLQuantizationType.Q8_0

    writer = gguf.GGUFWriter(output_file, "llama")
    _add_architecture(writer, config)
    _add_tokenizer(writer, metadata)
    for tensor in tensors:
        tensor_type = _select_tensor_type(tensor, layer_type)
        block_size, block_bytes = gguf.GGML_QUANT_SIZES[tensor_type]
        size_bytes = tensor.size // block_size * block_bytes
        writer.add_tensor_info(tensor.name, tensor.shape, np.dtype(np.float32), size_bytes, raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()

    with (
        output_file.open("ab") as stream,
        tqdm(desc="Converting", total=weight_count, unit=" weights", unit_scale=True) as progress_bar,
    ):
        for tensor in tensors:
            writer.write_padding(stream, stream.tell())
            for values in _read_in_gguf_order(tensor, config):
                stream.write(gguf.quantize(values, _select_tensor_type(tensor, layer_type)).tobytes())
                progress_bar.update(values.size)
        writer.write_padding(stream, stream.tell())


def _iterate_tensors(file: Path, name_map: gguf.TensorNameMap) -> Iterator[_Tensor]:
    with file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data_offset = stream.tell()
    for name, entry in header.items():
        if name == "__metadata__" or name.endswith(".inv_freq"):
            continue
        gguf_name = name_map.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None or entry["dtype"] not in _NUMPY_DTYPES:
            raise _build_unsupported_error(f"its tensor {name} ({entry['dtype']}) is not a standard Llama weight")
        yield _Tensor(gguf_name, file, data_offset + entry["data_offsets"][0], entry["dtype"], tuple(entry["shape"]))


def _select_tensor_type(tensor: _Tensor, layer_type: GGMLQuantizationType) -> GGMLQuantizationType:
    if len(tensor.shape) == 1 or tensor.shape[-1] % 32:
        return GGMLQuantizationType.F32
    return layer_type if tensor.name.startswith("blk.") else GGMLQuantizationType.Q8_0


def _read_in_gguf_order(tensor: _Tensor, config: dict[str, Any]) -> Iterator[NDArray[np.float32]]:
    """Yield the chunks of `tensor`, with the rows of each query or key head interleaved.

    For rotary embeddings, llama.cpp pairs adjacent rows of a head, whereas transformers pairs its two halves.
    """
    if not tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
        yield from tensor.read_chunks(1)
        return
    head_size = _get_head_size(config)
    for values in tensor.read_chunks(head_size):
        yield values.reshape(-1, 2, head_size // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def _get_head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(_get_head_size(config))
    writer.add_value_length(_get_head_size(config))
    writer.add_rope_dimension_count(_get_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(writer: gguf.GGUFWriter, metadata: ModelMetadata) -> None:
    model = metadata.tokenizer["model"]
    tokens = [f"[PAD{token_id}]" for token_id in range(metadata.config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for text, token_id in model["vocab"].items():
        tokens[token_id], types[token_id] = text, gguf.TokenType.NORMAL
    for added_token in metadata.tokenizer["added_tokens"]:
        tokens[added_token["id"]] = added_token["content"]
        is_special = added_token["special"]
        types[added_token["id"]] = gguf.TokenType.CONTROL if is_special else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(metadata.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]])
    for key, add_token_id in (("bos_token", writer.add_bos_token_id), ("eos_token", writer.add_eos_token_id)):
        if token := metadata.tokenizer_config.get(key):
            add_token_id(tokens.index(token if isinstance(token, str) else token["content"]))
    writer.add_add_bos_token(False)  # The chat template writes the BOS token.
    writer.add_chat_template(metadata.chat_template)
