"""Copying a GGUF with some of its metadata and tensors changed."""

from collections.abc import Callable, Mapping
from typing import Any

import gguf
from numpy.typing import NDArray

Replacement = tuple[NDArray[Any], gguf.GGMLQuantizationType]


def rewrite(
    source: gguf.GGUFReader,
    path: str,
    replace: Callable[[gguf.ReaderTensor], Replacement],
    metadata: Mapping[str, float],
) -> None:
    writer = gguf.GGUFWriter(path, source.fields["general.architecture"].contents())
    for key, field in source.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            value = metadata.get(key, field.contents())
            writer.add_key_value(key, value, field.types[0], field.types[-1])
    for tensor in source.tensors:
        data, kind = replace(tensor)
        writer.add_tensor(tensor.name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
