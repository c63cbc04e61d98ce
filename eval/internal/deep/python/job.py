"""The program's end of the protocol in docs/classifier-protocol.md."""

import json
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, Optional

import numpy as np
import torch
from torch import Tensor


class JobError(Exception):
    """An error whose message is all that the user needs, with no traceback."""


class Rows:
    """An array of traces on disk. It is mapped anew for each batch, so that what was read doesn't stay in memory."""

    def __init__(self, path: Path, channels: int) -> None:
        self.path = path
        self.channels = channels
        self.count: int
        self.count, width = np.load(path, mmap_mode="r").shape
        self.length: int = width // channels

    def read_rows(self, rows: Tensor, length: int) -> Tensor:
        """The start of each of these rows, as (rows, channels, at most length)."""
        mapped = np.load(self.path, mmap_mode="r").reshape(self.count, self.channels, self.length)
        return torch.from_numpy(mapped[rows.numpy(), :, :length])

    def iterate_batches(self, size: int, length: int) -> Iterator[Tensor]:
        for start in range(0, self.count, size):
            yield self.read_rows(torch.arange(start, min(start + size, self.count)), length)

    def measure_lengths(self) -> Tensor:
        """How long each row is without its padding."""
        positions = torch.arange(1, self.length + 1)
        return torch.cat([(batch.ne(0).any(1) * positions).amax(1) for batch in self.iterate_batches(64, self.length)])


def read_settings(directory: Path) -> Dict[str, Any]:
    settings: Dict[str, Any] = json.loads((directory / "job.json").read_text(encoding="utf-8"))
    return settings


class Job:
    def __init__(self, directory: Path, settings: Dict[str, Any]) -> None:
        self.directory = directory
        self.network: str = settings["network"]
        self.recipe: str = settings["recipe"]
        self.classes: int = settings["classes"]
        self.balance: bool = settings["balance"]
        self.seed: int = settings["seed"]
        self.epochs: Optional[int] = settings.get("epochs")
        self.state_directory = Path(settings["state"]) if "state" in settings else None

        self.train = Rows(directory / "train.npy", settings["channels"])
        self.valid = Rows(directory / "valid.npy", settings["channels"])
        self.test = Rows(directory / "test.npy", settings["channels"])
        self.train_classes = torch.from_numpy(np.load(directory / "train-classes.npy")).long()
        self.valid_classes = torch.from_numpy(np.load(directory / "valid-classes.npy")).long()

    def request_views(self, rows: Tensor, seed: int) -> Tensor:
        """Requests a NetAugment view of each of these training rows."""
        print("views", seed, *rows.tolist(), flush=True)
        response = bytearray(sys.stdin.buffer.read(4 * len(rows) * self.train.length))
        return torch.from_numpy(np.frombuffer(response, "<f4").reshape(len(rows), 1, self.train.length))

    def write_probabilities(self, batches: Iterator[Tensor]) -> None:
        """Writes the test rows' probabilities."""
        with open(self.directory / "probabilities.npy", "wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": (self.test.count, self.classes)}
            np.lib.format.write_array_header_1_0(file, header)
            for batch in batches:
                file.write(batch.numpy().astype("<f8").tobytes())


def report_progress(fraction: float) -> None:
    print(f"progress {fraction:.5f}", flush=True)


def log_message(text: str) -> None:
    print("say", text, flush=True)
