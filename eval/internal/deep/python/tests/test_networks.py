"""Tests of the networks' Python. They use a GPU if there is one. python_test.go runs them."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any, List, Tuple
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

import checkpoint
import device
import networks
from job import JobError
from precision import Precision

CHANNELS = {"ares": 8, "rf": 2, "varcnn": 2}


def create_network(name: str) -> Tuple[nn.Module, Tensor]:
    """Returns a network and a batch of times after a minute, which differ by a millisecond."""
    length = networks.get_min_length(name)
    times = 60 + torch.arange(length) / 1000
    return networks.NETWORKS[name](length, 3), times.repeat(2, CHANNELS.get(name, 1), 1, 1)


def record_calls(network: nn.Module, kind: type) -> List[Tuple[Any, Tensor, Tensor]]:
    """Returns a list that receives the module, input and output of each call of a module of this kind."""
    calls: List[Tuple[Any, Tensor, Tensor]] = []
    for module in network.modules():
        if isinstance(module, kind):
            module.register_forward_hook(lambda called, inputs, output: calls.append((called, inputs[0], output.clone())))
    return calls


def convert_to_float32(module: nn.Module, inputs: Tuple[Tensor, ...]) -> Any:
    return inputs[0].float()


class NetworkTest(unittest.TestCase):
    def test_dropouts_equal_wflibs(self) -> None:
        # In the order of a forward pass. Each of ARES's transformer layers has four, and two that drop a whole path.
        expected_rates = {
            "ares": [0.1] * (4 + 4 * 6), "awf": [0.25], "bapm": [0.2] * 3 + [0.1] * 4 + [0.2], "df": [0.1] * 4 + [0.7, 0.5],
            "netclr": [0.1] * 4, "rf": [0.1, 0.1, 0.3, 0.3], "tf": [0.1] * 4, "tiktok": [0.1] * 4 + [0.7, 0.5],
            "tmwf": [0.1] * (4 + 2 * 4 + 2 * 6), "varcnn": [0.5],
        }
        for name in networks.NETWORKS:
            with self.subTest(name), torch.no_grad():
                network, batch = create_network(name)
                calls = record_calls(network, nn.Dropout)
                network.train()(batch)
                self.assertEqual([module.p for module, _, _ in calls], expected_rates[name])

    def test_inputs_reach_the_first_layer_in_float32(self) -> None:
        target = device.choose_device()
        precision = Precision(target)
        precision.mixed = True
        for name in networks.NETWORKS:
            with self.subTest(name), torch.no_grad():
                network, batch = create_network(name)
                calls = record_calls(network, nn.Conv2d)
                for module in network.modules():
                    if isinstance(module, nn.LayerNorm):  # PyTorch 1.13's autocast converts its input only on a GPU
                        module.register_forward_pre_hook(convert_to_float32)
                precision.forward(network.eval().to(target), batch.to(target).contiguous(memory_format=torch.channels_last))

                input_calls = [call for call in calls if float(call[1].max()) == float(batch.max())]
                self.assertEqual(len(input_calls), 2 if name in ("ares", "varcnn") else 1)
                self.assertEqual(calls[-1][2].dtype, precision.half)
                for layer, times, output in input_calls:
                    exact = layer.cpu().double()(times.cpu().double())
                    self.assertLess(float((output.cpu() - exact).abs().max()), 1e-4)


# Runs main.py as far as the job's loading, and then reports the threads' affinities and the count of denormal products.
THREAD_PROBE = """
import os, sys, torch, main, recipes
def report(job):
    tiny = torch.full((1 << 20,), 1e-20)
    denormal_count = int((tiny * tiny).view(torch.int32).count_nonzero())
    cores = [os.sched_getaffinity(int(thread_id)) for thread_id in os.listdir("/proc/self/task")]
    print(len(cores) > 1, len(set().union(*cores)), denormal_count)
    sys.exit()
recipes.choose_recipe = report
torch.set_num_threads(4)
main.run_job(main.Path(sys.argv[1]))
"""


class DeviceTest(unittest.TestCase):
    def test_one_core_and_no_denormals_on_many_rows(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            settings = {"network": "df", "recipe": "fast", "classes": 2, "balance": False, "seed": 1, "cores": 1, "channels": 1}
            (directory / "job.json").write_text(json.dumps(settings))
            for part in ("train", "valid", "test"):
                # PyTorch starts its threads at the first operation on more than 32,768 values.
                np.save(directory / f"{part}.npy", np.ones((40_000, 1), np.float32))
                np.save(directory / f"{part}-classes.npy", np.zeros(40_000, np.int32))
            environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
            output = subprocess.check_output([sys.executable, "-c", THREAD_PROBE, name], env=environment, text=True)
        self.assertEqual(output.split(), ["True", "1", "0"])

    def test_has_kernels(self) -> None:
        architectures = ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_120"]
        for capability, expected in [((6, 0), False), ((7, 0), False), ((8, 9), True), ((9, 0), True), ((11, 0), False), ((13, 0), True)]:
            self.assertEqual(device.has_kernels(capability, architectures), expected, capability)
        self.assertTrue(device.has_kernels((9, 4), ["gfx942"]))

    def test_gpu_without_kernels_is_refused(self) -> None:
        v100 = mock.patch.multiple(
            torch.cuda, is_available=lambda: True, get_device_capability=lambda _: (7, 0), get_device_name=lambda _: "Tesla V100",
            get_arch_list=lambda: ["sm_75", "sm_80"])
        with v100, self.assertRaisesRegex(JobError, "no kernels for the GPU Tesla V100, which is sm_70.*--python.*CUDA_VISIBLE_DEVICES"):
            device.choose_device()


class CreatesDirectory:
    """Unpickling it creates a directory."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> Tuple[Any, ...]:
        return os.mkdir, (str(self.path),)


class CheckpointTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.path = Path(directory.name) / "checkpoint.npz"

    def test_state_is_restored(self) -> None:
        weight = torch.rand(2, 3, 1, 4).contiguous(memory_format=torch.channels_last)
        plain = {"groups": [{"betas": (0.9, 0.999), "foreach": None, "tensor": True}], "best_f1": 1 / 3}
        checkpoint.save_state(self.path, {"state": {0: {"weight": weight, "step": torch.tensor(7)}}, **plain})
        state = checkpoint.load_state(self.path)

        tensors = state.pop("state")[0]
        self.assertEqual(state, plain)
        self.assertTrue(torch.equal(tensors["weight"], weight) and torch.equal(tensors["step"], torch.tensor(7)))
        self.assertEqual(tensors["weight"].stride()[:2], weight.stride()[:2])

    def test_stored_files_run_no_code(self) -> None:
        marker = self.path.with_name("marker")
        payload = CreatesDirectory(marker)
        writers = {
            "pickle": lambda: self.path.write_bytes(pickle.dumps(payload)),
            "torch.save": lambda: torch.save(payload, self.path),
            "object array": lambda: np.savez(self.path, structure=np.array([payload])),
            "empty": lambda: self.path.write_bytes(b""),
        }
        for name, write_file in writers.items():
            with self.subTest(name):
                write_file()
                with self.assertRaisesRegex(JobError, "checkpoint.npz is damaged"):
                    checkpoint.load_state(self.path)
                self.assertFalse(marker.exists())
