"""Runs each workload of `cargo bench` in Wengert and in PyTorch by turns, and prints the times of docs/performance.md.

Needs torch. Usage: python benches/twin.py [--device cuda --binary PATH] [--large] [--tf32] [--peers] [NAME ...]
"""

import argparse
import os
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, func, nn, randn
from torch.nn import functional

Job = Callable[[], object]

CLASSES = 10
ROUNDS = 3
LAPS = 15
LAP_SECONDS = 0.04
PEERS = Path(__file__).resolve().parent / "peers"
PEERS_WORKLOADS = ("mlp-tiny", "mlp", "vgg", "transformer", "softmax", "matmul")


class Mean(nn.Module):
    def __init__(self, *dims: int) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.mean(self.dims)


class Recurrent(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        states: Tensor = self.layer(x.transpose(0, 1))[0]
        return states.mean(0)


def step(layers: list[nn.Module], width: int, inputs: Tensor, *, bf16: bool = False) -> Job:
    """Takes PyTorch's fastest eager settings: channels-last images and the fused optimizer."""
    model = nn.Sequential(*layers, nn.Linear(width, CLASSES))
    if inputs.ndim == 4:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)
    labels = torch.randint(CLASSES, inputs.shape[:1])
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def job() -> None:
        optimizer.zero_grad()
        with torch.autocast(inputs.device.type, torch.bfloat16) if bf16 else nullcontext():
            loss = functional.cross_entropy(model(inputs), labels)
        torch.autograd.backward(loss)
        optimizer.step()

    return job


def mlp(batch: int, features: int, width: int) -> Job:
    layers: list[nn.Module] = [nn.Linear(features, width), nn.GELU(), nn.Linear(width, width), nn.GELU()]
    return step(layers, width, randn(batch, features))


def unit(inputs: int, outputs: int, size: int = 3, groups: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU()]


def separable(inputs: int, outputs: int) -> list[nn.Module]:
    return unit(inputs, inputs, groups=inputs) + unit(inputs, outputs, size=1)


def convolutional(block: Callable[[int, int], list[nn.Module]]) -> Job:
    layers = unit(3, 24)
    for width in (48, 96):
        layers += [*block(width // 2, width), *block(width, width), nn.MaxPool2d(2)]
    return step([*layers, Mean(2, 3)], 96, randn(20, 3, 40, 40))


def convnet() -> Job:
    layers = unit(3, 32)
    for width in (64, 128, 256, 512):
        layers += [*unit(width // 2, width), *unit(width, width), nn.MaxPool2d(2)]
    return step([*layers, Mean(2, 3)], 512, randn(128, 3, 96, 96), bf16=True)


def transformer(width: int) -> Job:
    layers = [nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True) for _ in range(3)]
    return step([*layers, Mean(1)], width, randn(6, 200, width))


def product(dtype: torch.dtype, side: int = 1000) -> Job:
    return partial(torch.matmul, randn(side, side, dtype=dtype), randn(side, side, dtype=dtype))


def gpt(words: int = 50_257, width: int = 768, length: int = 1024) -> Job:
    block = partial(nn.TransformerEncoderLayer, width, 12, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
    embedding, blocks, norm = nn.Embedding(words, width), [block() for _ in range(12)], nn.LayerNorm(width)
    tokens, mask = torch.randint(words, (8, length)), nn.Transformer.generate_square_subsequent_mask(length)
    optimizer = torch.optim.AdamW(nn.ModuleList([embedding, *blocks, norm]).parameters(), 1e-5, fused=True)

    def job() -> None:
        optimizer.zero_grad()
        with torch.autocast(tokens.device.type, torch.bfloat16):
            x = embedding(tokens)
            for layer in blocks:
                x = layer(x, mask, is_causal=True)
            logits = functional.linear(norm(x), embedding.weight)
            loss = functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        torch.autograd.backward(loss)
        optimizer.step()

    return job


def attention(x: Tensor) -> Job:
    x.requires_grad_()
    return lambda: torch.autograd.grad(functional.scaled_dot_product_attention(x, x, x, is_causal=True).sum(), x)


def tanh_mlp(inputs: int, width: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(width, outputs)).requires_grad_(False)


def jacobian(inputs: int, width: int, outputs: int) -> Job:
    transform = func.jacfwd if inputs < outputs else func.jacrev
    return partial(transform(tanh_mlp(inputs, width, outputs)), randn(inputs))


def gradients(model: nn.Module, loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., object]:
    def of_parameters(parameters: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        return loss(func.functional_call(model, parameters, (x,)), y)

    gradient: Callable[..., object] = func.grad(of_parameters)
    return gradient


def per_sample(size: int = 64) -> Job:
    first = [nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*first, *second, nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, CLASSES))
    mapped = func.vmap(gradients(model.requires_grad_(False), functional.cross_entropy), in_dims=(None, 0, 0))
    return partial(mapped, dict(model.named_parameters()), randn(size, 1, 1, 8, 8), torch.randint(CLASSES, (size, 1)))


def ensemble(size: int = 200) -> Job:
    members = [tanh_mlp(10, 32, 1) for _ in range(size)]
    mapped = func.vmap(gradients(members[0], functional.mse_loss), in_dims=(0, None, None))
    return partial(mapped, func.stack_module_state(members)[0], randn(32, 10), randn(32, 1))


WORKLOADS: dict[str, Callable[[], Job]] = {
    "mlp-tiny": lambda: mlp(25, 20, 50),
    "mlp": lambda: mlp(100, 1000, 600),
    "vgg": lambda: convolutional(unit),
    "mobilenet": lambda: convolutional(separable),
    "transformer": lambda: transformer(192),
    "lstm": lambda: step([Recurrent(nn.LSTM(100, 200))], 200, randn(20, 60, 100)),
    "gru": lambda: step([Recurrent(nn.GRU(100, 200))], 200, randn(20, 60, 100)),
    "tiny-op": lambda: partial(torch.mul, randn(1, 4), randn(4)),
    "broadcast": lambda: partial(torch.mul, randn(1500, 1000), randn(1000)),
    "gelu": lambda: partial(functional.gelu, randn(1000, 1000)),
    "softmax": lambda: partial(torch.softmax, randn(1000, 1000), -1),
    "column-sums": lambda: partial(torch.sum, randn(3000, 1000), 0),
    "matvec": lambda: partial(functional.linear, randn(1, 1000), randn(2000, 1000)),
    "matmul-small": lambda: partial(torch.matmul, randn(24, 48), randn(48, 48)),
    "matmul": lambda: product(torch.float32),
    "matmul-bf16": lambda: product(torch.bfloat16),
    "matmul-f16": lambda: product(torch.float16),
    "attention": lambda: attention(randn(1, 8, 1000, 64)),
    "jacobian-tall": lambda: jacobian(2, 200, 2000),
    "jacobian-square": lambda: jacobian(200, 200, 200),
    "per-sample": per_sample,
    "ensemble": ensemble,
}

SIDE = 8192
LARGE: dict[str, Callable[[], Job]] = {
    "large-copy": lambda: randn(SIDE, SIDE).clone,
    "large-add": lambda: partial(torch.add, randn(SIDE, SIDE), randn(SIDE, SIDE)),
    "large-sum": lambda: randn(SIDE, SIDE).sum,
    "large-column-sums": lambda: partial(torch.sum, randn(SIDE, SIDE), 0),
    "large-transpose": lambda: randn(SIDE, SIDE).t().contiguous,
    "large-softmax": lambda: partial(torch.softmax, randn(8 * SIDE, SIDE // 8), 1),
    "large-layer-norm": lambda: partial(functional.layer_norm, randn(8 * SIDE, SIDE // 8), [SIDE // 8]),
    "large-cumsum": lambda: partial(torch.cumsum, randn(SIDE, SIDE), 1),
    "large-sort": lambda: partial(torch.argsort, randn(1024, 1024), dim=1, stable=True),
    "large-attention": lambda: attention(randn(4, 16, 4096, 64, dtype=torch.bfloat16)),
    "large-convnet": convnet,
    "large-matmul": lambda: product(torch.bfloat16, SIDE),
    "large-gpt": gpt,
}


def gpu_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def in_pytorch(name: str, device: str) -> float:
    """The microseconds of one call, in the median lap."""
    with torch.device(device):
        job = (WORKLOADS | LARGE)[name]()
    job()
    timer = timeit.Timer(job, timer=time.perf_counter if device == "cpu" else gpu_clock)
    calls, seconds = timer.autorange()
    calls = max(1, round(calls * LAP_SECONDS / seconds))
    return statistics.median(timer.repeat(LAPS, calls)) / calls * 1e6


def in_wengert(name: str, device: str, binary: str | None, flags: list[str]) -> float:
    command = [binary] if binary else ["cargo", "bench", "--quiet", "--bench", "speed", "--"]
    return float(subprocess.check_output([*command, name, "--device", device, *flags], text=True).split()[1])


def in_peer(peer: str, name: str) -> float:
    """Builds candle and burn for this very processor, since some of their kernels choose no SIMD at run time."""
    command = ["cargo", "run", "--quiet", "--release", "--", peer, name]
    return float(subprocess.check_output(command, cwd=PEERS, env=os.environ | {"RUSTFLAGS": "-C target-cpu=native"}))


def compare_peers(names: list[str], binary: str | None) -> None:
    print("| Workload | Wengert, µs | PyTorch, µs | candle, µs | burn, µs |\n|---|--:|--:|--:|--:|")
    for name in names or PEERS_WORKLOADS:
        rounds = [
            (
                in_wengert(name, "cpu", binary, []),
                in_pytorch(name, "cpu"),
                in_peer("candle", name),
                in_peer("burn", name),
            )
            for _ in range(ROUNDS)
        ]
        medians = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"| `{name}` |", *(f"{median:,.0f} |" for median in medians), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--binary", help="the benchmark, already built")
    parser.add_argument("--large", action="store_true", help="add the workloads that fill a GPU")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 in both; without it each keeps its defaults")
    parser.add_argument("--peers", action="store_true", help="time some workloads in candle and burn too, on the CPU")
    arguments = parser.parse_args()
    if arguments.peers:
        return compare_peers(arguments.names, arguments.binary)
    flags = ["--tf32"] if arguments.tf32 else []
    if arguments.tf32:
        torch.set_float32_matmul_precision("high")
    print("| Workload | Wengert, µs | PyTorch, µs | Speed-up |\n|---|--:|--:|--:|")
    for name in arguments.names or (WORKLOADS | LARGE if arguments.large else WORKLOADS):
        device, binary = arguments.device, arguments.binary
        rounds = [(in_wengert(name, device, binary, flags), in_pytorch(name, device)) for _ in range(ROUNDS)]
        ours, theirs = sorted(rounds, key=lambda times: times[1] / times[0])[ROUNDS // 2]
        digits = 2 if ours < 10 else 0
        print(f"| `{name}` | {ours:,.{digits}f} | {theirs:,.{digits}f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
