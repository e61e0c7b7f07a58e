import json

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from operators.loopback import completion, serving

from einlog import flows
from einlog.cli.flow import flow as command
from einlog.diagnostics import EinlogError


@pytest.fixture
def invoke(tmp_path):
    def run(flow, *options):
        flow.save(tmp_path / "f.binpb")
        return CliRunner().invoke(command, [str(tmp_path / "f.binpb"), *options], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("flow", "arguments", "printed"),
    [
        (flows.prompt_template("<{x}>"), ["é"], "<é>"),
        (flows.prompt_template("<{x}>"), [""], "<>"),
        (flows.program("R(B), R(A)\nN = R(x)", ["R", "N"]), [], '{"R": [["A"], ["B"]], "N": [[2.0]]}'),
        (flows.parallel_map(flows.regex_partial_match("a")), ["a", "b"], "[true, false]"),
        (
            flows.trace(lambda: {"a": np.array([np.inf, 1]), "b": pa.table({"x": [1]})}),
            [],
            '{"a": ["inf", 1.0], "b": [[1]]}',
        ),
    ],
)
def test_results_are_text_or_json(invoke, flow, arguments, printed):
    assert invoke(flow, *(f"--arg={argument}" for argument in arguments)).stdout == printed + "\n"


def test_an_endpoint_with_its_key(invoke, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "made-up")
    with serving(completion("hello")) as server:
        options = ["--arg=hi", f"--model=/cloud/m={server.url}/v1#org/small", "--key=/cloud/m=TEST_KEY"]
        assert invoke(flows.model_inference("/cloud/m"), *options).stdout == "hello\n"
    [request] = server.requests
    assert (json.loads(request.body)["model"], request.headers["Authorization"]) == ("org/small", "Bearer made-up")


def test_the_network_is_off_until_allowed(invoke):
    with serving("page") as server:
        flow = flows.rest_call("GET", server.url + "/a")
        with pytest.raises(EinlogError, match="--allow"):
            invoke(flow)
        assert invoke(flow, "--allow", server.url).stdout == "page\n"
    assert len(server.requests) == 1


@pytest.mark.parametrize("options", [["--model=m"], ["--key=m=KEY"], ["--model=m=a", "--model=m=b"], ["--timeout=0"]])
def test_wrong_usage(invoke, options):
    assert invoke(flows.logger(), *options).exit_code == 2


def test_a_function_is_no_result(invoke):
    with pytest.raises(EinlogError, match="<function>, which cannot be printed"):
        invoke(flows.trace(lambda: flows.logger()))
