"""Stores a training's state as NumPy arrays and JSON.

torch.save writes a pickle, and before PyTorch 2.6 no option of torch.load keeps a pickle from running code.
"""

import json
import os
import zipfile
from pathlib import Path
from typing import Any, Dict, Mapping

import numpy as np
import torch
from torch import Tensor

from job import JobError

STRUCTURE_KEY = "structure"


def encode_value(value: Any, arrays: Dict[str, Any]) -> Any:
    """Returns value in JSON's types. Each tensor is added to arrays, and replaced by its key."""
    if isinstance(value, Tensor):
        key = str(len(arrays))
        arrays[key] = value.detach().cpu().numpy()
        return {"tensor": key}
    if isinstance(value, dict):
        return {"items": [[key, encode_value(item, arrays)] for key, item in value.items()]}  # a key may be an integer
    if isinstance(value, (list, tuple)):
        return {"tuple" if isinstance(value, tuple) else "list": [encode_value(item, arrays) for item in value]}
    return value


def decode_value(encoded: Any, arrays: Mapping[str, Any]) -> Any:
    if not isinstance(encoded, dict):
        return encoded
    [(kind, content)] = encoded.items()
    if kind == "tensor":
        tensor = torch.from_numpy(arrays[content])
        # An optimizer's moments need their parameter's memory format, or a resumed training would use other kernels.
        return tensor.to(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor  # type: ignore[call-overload]
    if kind == "items":
        return {key: decode_value(item, arrays) for key, item in content}
    items = [decode_value(item, arrays) for item in content]
    return tuple(items) if kind == "tuple" else items


def save_state(path: Path, state: Dict[str, Any]) -> None:
    """Replaces the file at path atomically."""
    arrays: Dict[str, Any] = {}
    structure = json.dumps(encode_value(state, arrays))
    arrays[STRUCTURE_KEY] = np.frombuffer(structure.encode(), np.uint8)
    temp_path = path.with_suffix(".partial")
    with open(temp_path, "wb") as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())
    temp_path.replace(path)


def load_state(path: Path) -> Dict[str, Any]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            state: Dict[str, Any] = decode_value(json.loads(arrays[STRUCTURE_KEY].tobytes()), arrays)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise JobError(f"the checkpoint {path} is damaged, or holds more than numbers; delete it to train from the first epoch") from error
    return state
