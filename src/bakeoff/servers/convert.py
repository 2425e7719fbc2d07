"""Turn a SmolLM-family safetensors checkpoint into a GGUF file."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from bakeoff.errors import ConfigError


def convert(files: Mapping[str, Path], name: str, quantization: str, target: Path) -> None:
    config = json.loads(files["config.json"].read_bytes())
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise ConfigError(f"{name} is not a plain Llama checkpoint; use a GGUF file of it instead.")
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, files, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source_name, tensor in _tensors(files["model.safetensors"]):
        if source_name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates adjacent pairs where the checkpoint rotates halves.
            count = heads if "q_proj" in source_name else kv_heads
            halves = tensor.reshape(count, 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        # The embedding doubles as the output layer, which 4 bits would damage most.
        matrix = "Q8_0" if "embed_tokens" in source_name and quantization != "F16" else quantization
        kind = gguf.GGMLQuantizationType["F32" if tensor.ndim == 1 else matrix]
        gguf_name = str(names.get_name(source_name, try_suffixes=(".weight",)))
        writer.add_tensor(gguf_name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(
    writer: gguf.GGUFWriter, files: Mapping[str, Path], config: Mapping[str, int]
) -> None:
    tokenizer = json.loads(files["tokenizer.json"].read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads(files["tokenizer_config.json"].read_bytes())
    writer.add_chat_template(settings["chat_template"])


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for name, stored in gguf.utility.SafetensorsLocal(path).tensors.items():
        raw = stored.mmap_bytes().reshape(*stored.shape[:-1], -1)
        yield name, gguf.dequantize(raw, gguf.GGMLQuantizationType[stored.dtype])
