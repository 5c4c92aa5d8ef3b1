"""Records hashes of the tiles that transformers' processors cut with their Pillow backend.

Run it, with torch and transformers installed, after changing tiling_cases.py:

    python tests/python/record_tiles.py
"""

import json
from typing import Any

import numpy as np
import transformers
from PIL import Image
from tiling_cases import (
    AREA,
    CROP,
    GRID,
    PAD,
    RECORDING,
    RULES,
    SPLIT,
    SQUARE,
    Rule,
    Size,
    fingerprint,
    noise,
)
from transformers.image_processing_utils import select_best_resolution

PROCESSORS = {
    CROP: "CLIP",
    PAD: "Llava",
    GRID: "LlavaNext",
    SPLIT: "Idefics3",
    SQUARE: "Gemma3",
    AREA: "Qwen2VL",
}


def make_processor(rule: Rule, backend: str = "Pil") -> Any:
    name = PROCESSORS[rule.kind]
    settings: dict[str, Any] = {"resample": rule.filter, "do_rescale": False, "do_normalize": False}
    if rule.kind == SPLIT:
        settings["size"] = {"longest_edge": rule.edge}
        settings["max_image_size"] = {"longest_edge": rule.tile_size}
        settings["do_image_splitting"] = not rule.whole_only
        settings["return_row_col_info"] = True
    elif rule.kind == SQUARE:
        settings["size"] = {"height": rule.tile_size, "width": rule.tile_size}
    elif rule.kind == AREA:
        settings["size"] = {"shortest_edge": rule.grids[0][0], "longest_edge": rule.grids[0][1]}
        settings |= {"patch_size": rule.tile_size, "merge_size": 1, "temporal_patch_size": 1}
    else:
        settings["size"] = {"shortest_edge": rule.edge}
        settings["crop_size"] = {"height": rule.tile_size, "width": rule.tile_size}
    if rule.kind == PAD:
        settings["do_pad"] = True
    if rule.kind == GRID:
        settings["image_grid_pinpoints"] = [[height, width] for width, height in rule.grids]
    return getattr(transformers, f"{name}ImageProcessor{backend}")(**settings)


def record(rule: Rule, size: Size) -> str:
    processor = make_processor(rule)
    result = processor([Image.fromarray(noise(size))])
    columns = rows = 0
    if rule.kind == SPLIT:
        columns, rows = result["cols"][0][0], result["rows"][0][0]
    if rule.kind == GRID:
        height, width = select_best_resolution(size[::-1], processor.image_grid_pinpoints)
        columns, rows = width // rule.tile_size, height // rule.tile_size
    planes = np.asarray(result["pixel_values"]).reshape(-1, 3, rule.tile_size, rule.tile_size)
    if rule.kind == AREA:
        _, down, across = result["image_grid_thw"][0]
        patches = planes.reshape(down, across, *planes.shape[1:]).transpose(2, 0, 3, 1, 4)
        planes = patches.reshape(1, 3, down * rule.tile_size, across * rule.tile_size)
    return fingerprint(columns, rows, planes.transpose(0, 2, 3, 1).astype(np.uint8))


def main() -> None:
    recorded = {
        name: {f"{width}x{height}": record(rule, (width, height)) for width, height in rule.sizes}
        for name, rule in RULES.items()
    }
    RECORDING.write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
