#!/usr/bin/env python3
"""Write a GGUF of random weights in the shape of a recurrent or mixture-of-experts model, to time.

A token's embedding outweighs what the layers add to it, so tokens stay different and spread over
the experts. Routers favour some experts over others, as trained ones do.
"""

import argparse
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from retype import tame_blocks

RNG = np.random.default_rng(0)
TRAINED = 0.02  # the size of a typical weight


@dataclass(frozen=True)
class Mix:
    most: Type
    precise: Type

    def of_layer(self, layer: int) -> Type:
        """For values and down projections, half of which are precise."""
        return self.precise if layer % 2 == 0 else self.most


MIXES = {"Q4_K_M": Mix(Type.Q4_K, Type.Q6_K), "Q8_0": Mix(Type.Q8_0, Type.Q8_0)}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # slowest first
    kind: Type
    draw: Callable[[], NDArray[Any]]


@functools.cache
def block_pool(kind: Type, typical: float) -> NDArray[np.uint8]:
    return tame_blocks(kind, RNG, typical)


def matrix(name: str, kind: Type, *shape: int, typical: float = TRAINED) -> Tensor:
    def draw() -> NDArray[np.uint8]:
        pool = block_pool(kind, typical)
        count = math.prod(shape) // gguf.GGML_QUANT_SIZES[kind][0]
        return np.take(pool, RNG.integers(0, len(pool), count, np.uint16), axis=0)

    return Tensor(f"{name}.weight", shape, kind, draw)


def floats(name: str, values: NDArray[Any]) -> Tensor:
    return Tensor(name, values.shape, Type.F32, lambda: values.astype(np.float32))


def norm(name: str, width: int) -> Tensor:
    return floats(f"{name}.weight", np.ones(width))


@dataclass(frozen=True)
class Attention:
    heads: int
    kv_heads: int
    size: int
    gated: bool

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.size)
        writer.add_value_length(self.size)

    def tensors(self, layer: str, width: int, most: Type, values: Type) -> Iterator[Tensor]:
        queries, keys = self.heads * self.size, self.kv_heads * self.size
        yield matrix(f"{layer}.attn_q", most, queries * (1 + self.gated), width)
        yield matrix(f"{layer}.attn_k", most, keys, width)
        yield matrix(f"{layer}.attn_v", values, keys, width)
        yield norm(f"{layer}.attn_q_norm", self.size)
        yield norm(f"{layer}.attn_k_norm", self.size)
        yield matrix(f"{layer}.attn_output", most, width, queries)


@dataclass(frozen=True)
class DeltaRule:
    heads: int
    size: int

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_state_size(self.size)
        writer.add_ssm_group_count(self.heads)
        writer.add_ssm_time_step_rank(self.heads)
        writer.add_ssm_inner_size(self.heads * self.size)

    def tensors(self, layer: str, width: int, most: Type, values: Type) -> Iterator[Tensor]:
        inner = self.heads * self.size
        yield matrix(f"{layer}.attn_qkv", values, 3 * inner, width)
        yield matrix(f"{layer}.attn_gate", most, inner, width)
        yield matrix(f"{layer}.ssm_alpha", most, self.heads, width)
        yield matrix(f"{layer}.ssm_beta", most, self.heads, width)
        yield floats(f"{layer}.ssm_conv1d.weight", RNG.normal(0, 0.5, (3 * inner, 4)))
        # Some heads forget within a token, and some remember for hundreds.
        yield floats(f"{layer}.ssm_a", -np.geomspace(0.01, 8, self.heads))
        yield floats(f"{layer}.ssm_dt.bias", RNG.normal(-1, 1, self.heads))
        yield norm(f"{layer}.ssm_norm", self.size)
        yield matrix(f"{layer}.ssm_out", most, width, inner)


def qwen35(writer: gguf.GGUFWriter, mix: Mix) -> Iterator[Tensor]:
    """Qwen3.5-0.8B."""
    layers, width, ffn, vocabulary, interval = 24, 1024, 3584, 248320, 4
    attention, delta_rule = Attention(8, 2, 256, gated=True), DeltaRule(16, 128)
    describe(writer, layers, width, ffn, vocabulary)
    attention.describe(writer)
    delta_rule.describe(writer)
    writer.add_uint32(f"{writer.arch}.full_attention_interval", interval)
    writer.add_rope_dimension_count(64)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    yield matrix("token_embd", mix.precise, vocabulary, width, typical=1)
    yield norm("output_norm", width)
    for index in range(layers):
        layer, varying = f"blk.{index}", mix.of_layer(index)
        mixer = attention if (index + 1) % interval == 0 else delta_rule
        yield norm(f"{layer}.attn_norm", width)
        yield from mixer.tensors(layer, width, mix.most, varying)
        yield norm(f"{layer}.post_attention_norm", width)
        yield matrix(f"{layer}.ffn_gate", mix.most, ffn, width)
        yield matrix(f"{layer}.ffn_up", mix.most, ffn, width)
        yield matrix(f"{layer}.ffn_down", varying, width, ffn)


def qwen3moe(writer: gguf.GGUFWriter, mix: Mix) -> Iterator[Tensor]:
    """Qwen3-30B-A3B, with 8 of its 48 layers."""
    layers, width, ffn, vocabulary, experts = 8, 2048, 768, 151936, 128
    attention = Attention(32, 4, 128, gated=False)
    describe(writer, layers, width, 6144, vocabulary)
    attention.describe(writer)
    writer.add_expert_count(experts)
    writer.add_expert_used_count(8)
    writer.add_expert_feed_forward_length(ffn)
    yield matrix("token_embd", mix.most, vocabulary, width, typical=1)
    yield norm("output_norm", width)
    yield matrix("output", mix.precise, vocabulary, width)
    for index in range(layers):
        layer, varying = f"blk.{index}", mix.of_layer(index)
        yield norm(f"{layer}.attn_norm", width)
        yield from attention.tensors(layer, width, mix.most, varying)
        yield norm(f"{layer}.ffn_norm", width)
        favour = RNG.lognormal(0, 0.3, (experts, 1))
        router = favour * RNG.normal(0, TRAINED, (experts, width))
        yield floats(f"{layer}.ffn_gate_inp.weight", router)
        yield matrix(f"{layer}.ffn_gate_exps", mix.most, experts, ffn, width)
        yield matrix(f"{layer}.ffn_up_exps", mix.most, experts, ffn, width)
        yield matrix(f"{layer}.ffn_down_exps", varying, experts, width, ffn)


FAMILIES = {"qwen35": qwen35, "qwen3moe": qwen3moe}


def describe(writer: gguf.GGUFWriter, layers: int, width: int, ffn: int, vocabulary: int) -> None:
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(ffn)
    writer.add_context_length(32768)
    writer.add_rope_freq_base(1e6)
    writer.add_layer_norm_rms_eps(1e-6)
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= {f"\u2581{number}": kinds.NORMAL for number in range(vocabulary - len(tokens))}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * vocabulary)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("out")
    args = parser.parse_args()
    writer = gguf.GGUFWriter(args.out, args.family)
    tensors = list(FAMILIES[args.family](writer, MIXES[args.mix]))
    for tensor in tensors:
        values, size = gguf.GGML_QUANT_SIZES[tensor.kind]
        byte_count = math.prod(tensor.shape) // values * size
        writer.add_tensor_info(
            tensor.name, tensor.shape, np.dtype(np.float32), byte_count, tensor.kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors:
        writer.write_tensor_data(tensor.draw())
    writer.close()


if __name__ == "__main__":
    main()
