import copy

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

import einlog
from einlog import EinlogError

LAYER = """
domain Feature = 3
input X[Example, Feature]
param W[Feature, 2]
param B[2] = 0.5
H[e, o] = tanh(X[e, i] W[i, o] + B[o])
Loss = avg(e, o: (H[e, o] - Y[e, o])^2)
minimize Loss
"""
BAG = "input Known(Word)\ninput Has(Text, Word)\nparam E[Word, 2]\nY[t, d] = Has(t, w) E[w, d]"


@pytest.fixture
def layer():
    return einlog.compile(LAYER + "output Y2[Example]\nY2[e] = H[e, 0]\ninput Y[Example, 2]").module()


def test_parameters_keep_their_names_and_gradients_flow_into_inputs(layer):
    assert [name for name, _ in layer.named_parameters()] == ["W", "B"]
    for size in (4, 4, 4, 4, 7, 4):
        x, y = torch.randn(size, 3, requires_grad=True), torch.randn(size, 2)
        found = layer({"X": x, "Y": y})["Loss"]
        expected = ((torch.tanh(x @ layer.W + layer.B) - y) ** 2).mean()
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(loss, (x, layer.W, layer.B)) for loss in (found, expected)))


def test_outputs_are_chosen_by_call_or_computed_when_asked_for(layer):
    x = torch.randn(5, 3)
    assert list(layer({"X": x}, outputs=["H"])) == ["H"]
    result = layer({"X": x})
    assert list(result) == ["Y2"]
    torch.testing.assert_close(result["H"][:, 0], result["Y2"])
    with pytest.raises(EinlogError, match="Y is neither defined nor supplied"):
        result["Loss"]


def test_precision_copies_and_inference_mode(layer):
    x = torch.randn(5, 3)
    with torch.inference_mode():
        single = [layer({"X": x})["H"] for _ in range(3)][-1]
    layer({"X": x})["H"].sum().backward()
    twin = copy.deepcopy(layer).to(torch.float64)
    torch.testing.assert_close(twin({"X": x})["H"], single.double(), atol=1e-6, rtol=0)
    twin.B.data += 1
    torch.testing.assert_close(layer({"X": x})["H"], single)
    assert not torch.allclose(twin({"X": x})["H"], single.double())


def test_dropout_follows_train_eval_and_the_global_seed():
    module, x = einlog.compile("Y[i] = dropout(X[i], 0.5)").module(), {"X": torch.ones(200)}
    torch.manual_seed(0)
    draws = [module(x)["Y"] for _ in range(4)]
    assert len({tuple(draw.tolist()) for draw in draws}) == 4
    torch.manual_seed(0)
    torch.testing.assert_close(module(x)["Y"], draws[0])
    torch.testing.assert_close(module.eval()(x)["Y"], x["X"])


def test_a_replay_notices_values_that_need_another_path():
    module = einlog.compile("Y[p] = X[q] W[p, q] if q <= p").module({"W": np.ones((3, 3))}, backend="dense")
    for _ in range(3):
        assert module({"X": torch.ones(3)})["Y"].tolist() == [1, 2, 3]
    assert module({"X": torch.tensor([1, 1, torch.inf])})["Y"].tolist() == [1, 2, torch.inf]


def test_structure_may_differ_from_call_to_call():
    module = einlog.compile(BAG).module({"Known": ["ant", "bee", "cat"]})
    ant, bee, cat = module.E
    torch.testing.assert_close(module({"Has": [(0, "cat"), (0, "ant")]})["Y"], (ant + cat)[None])
    torch.testing.assert_close(module({"Has": [("x", "bee"), ("y", "cat")]})["Y"], torch.stack([bee, cat]))
    with pytest.raises(EinlogError, match=r"'dog'.* is outside Word"):
        module({"Has": [(0, "dog")]})


def test_fixed_inputs_are_worked_on_once():
    calls = []
    source = "Size[n] = weigh(n) if Edge(n, _)\ninput X[Example, Node]\nY[e, m] = X[e, n] Size[n] Edge(n, m)"
    program = einlog.compile(source, operators={"weigh": lambda n: calls.append(n) or n + 1.0})
    module = program.module({"Edge": [(0, 1), (1, 0)]})
    for size in (1, 2, 3):
        assert module({"X": torch.ones(size, 2)}, outputs="Y")["Y"].tolist() == [[2, 1]] * size
    assert calls == [0, 1]


def test_the_state_keeps_its_keys():
    def make(words):
        return torch.nn.Sequential(einlog.compile(f"domain Word = {{{words}}}\nparam E[Word, 2]").module())

    first, second = make("ant, bee, cat"), make("cat, ant, bee")
    second.load_state_dict(load(save(first.state_dict())))
    assert second[0].keys_of("E") == (["cat", "ant", "bee"], [0, 1])
    torch.testing.assert_close(second[0].E, first[0].E[[2, 0, 1]])
    with pytest.raises(EinlogError, match="has 'cat' and lacks 'dog'"):
        make("ant, bee, dog").load_state_dict(first.state_dict())


def test_an_operator_is_a_submodule():
    net = torch.nn.Linear(3, 2)
    module = einlog.compile("Y[e, o] = net(X[e, i])", operators={"net": net}).module()
    assert [name for name, _ in module.named_parameters()] == ["net.weight", "net.bias"]
    x = torch.randn(4, 3)
    torch.testing.assert_close(module({"X": x})["Y"], net(x))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"X": torch.ones(2, 4)}, "axes of different sizes"),
        ({"Z": torch.ones(2)}, "no input called Z"),
        ({"W": torch.ones(3, 2)}, "W is a parameter of this module"),
        (torch.ones(2, 3), "inputs are given by name"),
    ],
)
def test_a_bad_call(layer, inputs, message):
    layer({"X": torch.ones(2, 3)})
    with pytest.raises(EinlogError, match=message):
        layer(inputs)


def test_new_inputs_need_not_fit_a_fixed_one_that_is_not_read():
    module = einlog.compile(LAYER).module({"X": torch.randn(6, 3), "Y": torch.randn(6, 2)})
    before = module(outputs=["Loss"])["Loss"]
    for size in (4, 4, 4, 2):
        x = torch.randn(size, 3)
        result = module({"X": x}, outputs=["H"])
        torch.testing.assert_close(result["H"], torch.tanh(x @ module.W + module.B))
    with pytest.raises(EinlogError, match="different sizes"):
        result["Loss"]
    torch.testing.assert_close(module(outputs=["Loss"])["Loss"], before)


@pytest.mark.parametrize("changed", ["X", "[WB]"])
def test_a_tensor_is_not_computed_from_values_that_changed_after_the_call(layer, changed):
    x = torch.randn(5, 3)
    result = layer({"X": x, "Y": torch.randn(5, 2)})
    result["Loss"].backward()
    x.zero_() if changed == "X" else torch.optim.Adam(layer.parameters()).step()
    with pytest.raises(EinlogError, match=f"{changed} has changed since the call that H is"):
        result["H"]
