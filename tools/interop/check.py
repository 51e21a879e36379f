"""Holds Wengert's ONNX import and export to other tools.

python tools/interop/check.py export    # needs onnx and onnxruntime
python tools/interop/check.py resnet    # also torch, torchvision and onnxscript
python tools/interop/check.py minilm    # also huggingface_hub, and a download of 90 MB
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
Array = np.ndarray[Any, Any]
Arrays = dict[str, Any]
# What was measured, its value, and the most that it may be.
Figure = tuple[str, float, float]


def interop(action: str, *arguments: object) -> str:
    """Runs the program that the variable INTEROP names, or else a release build."""
    built = os.environ.get("INTEROP")
    program = [built] if built else ["cargo", "run", "--release", "--quiet", "-p", "interop", "--"]
    command = [*program, action, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def ours(model: Path, feeds: Arrays, folder: Path, runs: int = 1) -> tuple[Array, float]:
    """The first output, and the median time of a run."""
    np.savez(folder / "feeds.npz", **feeds)
    seconds = float(interop("run", model, folder / "feeds.npz", folder / "outputs.npz", "--runs", runs))
    return next(iter(np.load(folder / "outputs.npz").values())), seconds


def theirs(model: Path, feeds: Arrays, runs: int = 1) -> tuple[Array, float]:
    """The same from ONNX Runtime, with all its optimisations and as many threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options)
    output, times = session.run(None, feeds)[0], []
    for _ in range(runs):
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return output, statistics.median(times)


def distance(a: Array, b: Array) -> float:
    return float(np.abs(a - b).max()) if a.shape == b.shape else float("inf")


def export(folder: Path) -> Iterator[Figure]:
    """Our exports pass the checker, and give our eager results at any batch size and sequence length."""
    interop("export", folder)
    for model in sorted(folder.glob("*.onnx")):
        onnx.checker.check_model(model, full_check=True)
        for path in sorted(folder.glob(f"{model.stem}-*.npz")):
            case = np.load(path)
            yield path.stem, distance(theirs(model, {"input": case["input"]})[0], case["output"]), 1e-4


def resnet(folder: Path) -> Iterator[Figure]:
    """A ResNet-18 from each of PyTorch's exporters gives PyTorch's results."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model, x = torchvision.models.resnet18(), torch.randn(3, 3, 224, 224)
    model(x)
    expected = model.eval()(x).detach().numpy()
    exporters: dict[str, Arrays] = {
        "dynamo": {"dynamo": True, "dynamic_shapes": [{0: "batch"}], "verbose": False},
        "torchscript": {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}},
    }
    for name, options in exporters.items():
        path = folder / f"{name}.onnx"
        torch.onnx.export(model, (x[:2],), path, input_names=["x"], **options)
        yield name, distance(ours(path, {"x": x.numpy()}, folder)[0], expected), 1e-3


def minilm(folder: Path) -> Iterator[Figure]:
    """A sentence encoder gives ONNX Runtime's results in about its time, and can be saved again."""
    from huggingface_hub import hf_hub_download

    model, saved = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), folder / "saved.onnx"
    ids = np.random.default_rng(0).integers(1000, 30000, (8, 128))
    feeds = {"input_ids": ids, "attention_mask": np.tri(8, 128, 120, np.int64), "token_type_ids": ids * 0}
    rounds = [(ours(model, feeds, folder, 15), theirs(model, feeds, 15)) for _ in range(5)]
    (output, _), (expected, _) = rounds[0]
    yield "distance", distance(output, expected), 1e-3
    own, other = (statistics.median(pair[side][1] for pair in rounds) for side in (0, 1))
    yield f"time ({own * 1e3:.0f} ms against {other * 1e3:.0f})", own / other, 1.5
    interop("resave", model, saved)
    onnx.checker.check_model(saved, full_check=True)
    yield "distance when saved again", distance(theirs(saved, feeds)[0], expected), 1e-6


def main() -> int:
    checks = {check.__name__: check for check in (export, resnet, minilm)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=checks)
    failures = 0
    for name in parser.parse_args().checks:
        with tempfile.TemporaryDirectory() as folder:
            for what, value, most in checks[name](Path(folder)):
                print(f"{'ok  ' if value <= most else 'FAIL'} {name}, {what}: {value:.3g} (at most {most:g})")
                failures += not value <= most
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
