"""The work reaches PyTorch's own kernels, and they give NumPy's answers."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import einlog


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.names.append(func.__name__)
        return func(*args, **(kwargs or {}))


def compare(source, shapes, change=lambda inputs: None):
    """The names of the torch functions that Y needs."""
    generator = np.random.default_rng(0)
    inputs = {name: generator.normal(size=shape) for name, shape in shapes.items()}
    change(inputs)
    program = einlog.compile(source)
    expected = program.run(inputs, outputs=["Y"])["Y"]
    with Calls() as calls:
        found = program.run({name: torch.tensor(array) for name, array in inputs.items()}, outputs=["Y"])["Y"]
    assert len(found) == len(expected) > 0
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), atol=1e-10)
    return calls.names


ATTEND = "\nY[h, p, d] = A[h, p, q] V[h, q, d]"
HEADS = {"Q": (2, 5, 3), "K": (2, 5, 3), "V": (2, 5, 4)}
SDPA = "scaled_dot_product_attention"


@pytest.mark.parametrize(
    ("kernel", "source", "shapes"),
    [
        ("matmul", "Y[i, k] = A[i, j] B[k, j]", {"A": (3, 4), "B": (5, 4)}),
        ("layer_norm", "Y[i., j] = lnorm(X[i, j])", {"X": (3, 4)}),
        ("softmax", "Y[i, j] = softmax(X[i, j]) if j < i", {"X": (4, 4)}),
        ("embedding_bag", "T(A, 7), T(B, 9000)\nY[p, d] = T(p, t) E[t, d]", {"E": (50_000, 32)}),
        ("embedding_bag", "T(A, 7), T(A, 8), T(B, 9000)\nY[p, d] = T(p, t) E[t, d]", {"E": (50_000, 32)}),
        ("conv1d", "Y[x] = K[dx] X[x+dx]", {"K": (3,), "X": (9,)}),
        ("conv1d", "Y[x, c] = K[dx, c] X[2*x+3*dx+1, c]", {"K": (2, 3), "X": (14, 3)}),
        ("conv1d", "output Y[9]\nY[x] = K[dx] X[x+dx-1]", {"K": (3,), "X": (9,)}),
        ("conv1d", "output Y[9]\nY[x] = K[dx] X[x+dx-2]", {"K": (3,), "X": (9,)}),
        (
            "conv2d",
            "Y[n, x, y, o] = relu(K[dx, dy, c, o] X[n, x+dx, y+dy, c])",
            {"K": (3, 2, 2, 4), "X": (2, 6, 5, 2)},
        ),
        ("conv3d", "Y[x, y, z] = K[a, b, c] X[1, x+a, y+b, z+c]", {"K": (2, 2, 2), "X": (2, 3, 4, 5)}),
        (SDPA, "A[h, p, q] = softmax(Q[h, p, k] K[h, q, k])" + ATTEND, HEADS),
        (SDPA, "A[h, p, q] = softmax(Q[h, p, k] K[h, q, k] / sqrt(3)) if q <= p" + ATTEND, HEADS),
        (SDPA, "A[h, p, q] = softmax(0.3 (Q[h, p, k] K[h, q, k])) if abs(p - q) <= h" + ATTEND, HEADS),
        (SDPA, "A[h, p, q] = softmax(Q[h, p, k] K[q, k]) if q != 2" + ATTEND, HEADS | {"K": (5, 3)}),
    ],
)
def test_the_kernel_is_reached(kernel, source, shapes):
    assert kernel in compare(source, shapes)


def test_attention_where_a_position_sees_nothing_has_no_entry_there():
    assert SDPA not in compare("A[h, p, q] = softmax(Q[h, p, k] K[h, q, k]) if q < p" + ATTEND, HEADS)


def test_a_mask_cancels_an_infinite_value():
    source = "A[h, p, q] = softmax(Q[h, p, k] K[h, q, k]) if q != 2" + ATTEND
    assert SDPA not in compare(source, HEADS, lambda inputs: inputs["V"][:, 2].fill(np.inf))


def test_padding_cancels_an_infinite_tap():
    source = "output Y[4]\nY[x] = K[dx] X[x+dx]"
    assert "conv1d" not in compare(source, {"K": (2,), "X": (4,)}, lambda inputs: inputs["K"][1:].fill(np.inf))


def test_attention_inside_steps_is_fused():
    source = (Path(__file__).parents[1] / "conformance" / "cases" / "step_transformer.tl").read_text()
    expected = einlog.compile(source).run()["Y"].to_numpy()
    module = einlog.compile(source.replace("Emb = ", "param Emb[5, 4] = ")).module(dtype="float64")
    with Calls() as calls:
        found = module()["Y"]
    assert calls.names.count(SDPA) == 2
    np.testing.assert_allclose(found.detach(), expected, atol=1e-10)


def test_a_sparse_product_has_second_derivatives():
    edges = [(0, 5), (0, 900), (7, 5), (999, 0)]
    program = einlog.compile("H[n, d] = Edge(n, m) S[m] V[d]\nY = sum(n, d: (Edge(k, n) H[k, d])^3)")

    def function(vector):
        return program.run({"Edge": edges, "V": vector, "S": np.ones(1000)}, backend="sparse")["Y"].to_torch()

    assert torch.autograd.gradgradcheck(function, torch.tensor([0.3, -0.8], dtype=torch.float64, requires_grad=True))


def test_an_unknown_device_is_refused():
    with pytest.raises(einlog.EinlogError, match="cannot compute on the device 'abacus'"):
        einlog.compile("Y = 1").run(device="abacus")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", ["mlp", "cnn", "rnn", "graph_attention", "transformer"])
def test_an_example_trains_on_cuda(name):
    program = einlog.load(Path(__file__).parents[2] / "examples" / "learning" / f"{name}.tl")
    accuracy = program.run(device="cuda")["Accuracy"].to_torch()
    assert accuracy.is_cuda
    assert accuracy > 0.9
