import asyncio
import threading

import pytest

from einlog import flows
from einlog.diagnostics import EinlogError, ProgramError, RunError
from einlog.flows import Runtime, custom_function, trace
from einlog.flows.values import Block, Call, Constant, Intrinsic, Lambda, Reference, Selection, Struct

f, g = custom_function("f"), custom_function("g")
x, one = Reference("x"), Constant(1)


def test_closures_are_lexical_and_locals_bind_in_order():
    first = Lambda("_", x)
    body = Block((("x", one), ("first", first), ("x", Struct((x, x)))), Struct((Call(Reference("first")), x)))
    assert Runtime().run(Lambda("x", Struct((body, x))), "outer") == ((1, (1, 1)), "outer")


def test_functions_are_values():
    twice = trace(lambda function: lambda value: function(function(value)))
    assert Runtime(functions={"f": lambda n: n * 3}).run(trace(lambda n: twice(twice(f))(n)), 1) == 81


def test_a_traced_call_runs_once_where_it_was_written():
    seen = []

    @trace
    def flow(value):
        shared = f(value)
        f("unused")
        return flows.parallel_map(lambda value: (shared, value))((1, shared))

    assert Runtime(functions={"f": lambda v: seen.append(v) or v}).run(flow, "a") == (("a", 1), ("a", "a"))
    assert sorted(seen) == ["a", "unused"]


def test_structs_cross_to_python_and_back():
    runtime = Runtime(functions={"f": lambda pair: {"sum": pair["a"] + pair[1], "all": list(pair)}})
    assert runtime.run(trace(lambda a, b: f(a=a, b=b)), [1, 2]).to_dict() == {"sum": 3, "all": (1, 2)}


@pytest.mark.parametrize(
    "body",
    [
        lambda v: 1 if v else 2,
        lambda v: f"{v}!",
        lambda v: v == "yes",
        lambda v: list(v),
        lambda v: v.upper(),
        lambda v: v + "a",
        lambda v: v["name"],
        lambda v: flows.serial_chain(str.upper),
        lambda v: flows.conditional(v, f(v), "no"),
    ],
)
def test_python_that_tracing_would_misread_is_refused(body):
    with pytest.raises(ProgramError):
        trace(body)


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        (Intrinsic("serial_chian"), "flow > serial_chian: this runtime has no operator.*\n.*did you mean serial_chain"),
        (Lambda("y", Struct((one, x))), "flow > lambda y > element 1: the name 'x' is not bound"),
        (Block((("x", x),), x), "flow > local x: the name 'x' is not bound"),
        (Block((("x", Struct((one,))),), Selection(x, 1)), "flow > result: there is no element 1 in a struct of 1"),
        (Lambda("x", Selection(x, -1)), "no element -1"),
        (Selection(one, 0), "selected from a constant"),
        ("review.txtpb", "is not a flow"),
        (Call(one, one), "flow > function: expected a function"),
        (
            flows.repeat("3", flows.logger()),
            r"element 0 of the static parameter must be a whole .*\n.*\[times, function",
        ),
        (flows.repeat(True, flows.logger()), "must be a whole number"),
        (flows.repeat(-1, flows.logger()), "must be a whole number"),
        (flows.operator("while", [flows.logger()]), "must be a struct of 2, but is a struct of 1"),
        (flows.operator("prompt_template"), "must be a string, but is missing"),
        (flows.operator("logger", "x"), "takes no static parameter"),
        (flows.serial_chain(flows.logger(), "text"), "serial_chain > element 1: expected a function"),
        (custom_function("os.getcwd"), "the host has no function"),
        (flows.model_inference("/cloud/gemini"), "--model /cloud/gemini=TARGET"),
        (flows.operator("wolfram_alpha", "id"), "does not run it"),
        (flows.operator("confidential_computation", [1, 2]), "does not run it"),
    ],
)
def test_the_checker_says_where(flow, message):
    with pytest.raises(ProgramError, match=message):
        Runtime().check(flow)


def test_every_fault_is_reported_before_anything_runs():
    seen = []
    flow = trace(lambda v: flows.conditional(f(v), lambda: g(v), lambda: flows.operator("nope")(v)))
    with pytest.raises(ProgramError, match=r"(?s)no function 'g'.*no operator 'nope'"):
        Runtime(functions={"f": seen.append}).run(flow, 1)
    assert seen == []


def test_no_static_parameter_crashes_the_checker():
    odd = [None, one, Constant("a"), x, Struct(()), Struct((one, one)), Struct((Constant("a"), Struct((x,)), one))]
    for uri in flows.OPERATORS:
        refused = 0
        for static in odd:
            try:
                Runtime().check(Intrinsic(uri, static))
            except EinlogError as error:
                refused += f"at flow > {uri}" in str(error)
        assert refused >= 4, uri


@pytest.mark.parametrize(
    ("flow", "argument", "message"),
    [
        (trace(lambda v: v[2]), [1, 2], "flow > lambda v: there is no element 2 in a struct of 2"),
        (trace(lambda v: v[0]), "text", "selected from 'text'"),
        (trace(lambda v: v(1)), 5, "local step: 5 is called"),
        (flows.logical_not(), 1, "flow > logical_not: expected a Boolean, but got 1"),
        (flows.prompt_template("{a}"), None, "got nothing"),
        (one, "text", "not a function, but it is given an argument"),
        (flows.while_loop(lambda v: True, lambda v: v), 1, "flow > while: the loop has not ended after 1,000 rounds"),
        (flows.fallback(flows.repeat(2**31 - 1, lambda v: v), lambda v: v), 1, "repeat.*made 2,500 calls"),
        (trace(lambda: trace(lambda v: v(v))(lambda v: v(v))), None, "lambda v.*nested 100 deep"),
        (trace(lambda: trace(lambda v: v(v))(lambda v: (v(v), v(v)))), None, "made 2,500 calls"),
    ],
)
def test_faults_while_running_say_where(flow, argument, message):
    with pytest.raises(RunError, match=message):
        Runtime(max_calls=2500).run(flow, argument)


@pytest.mark.parametrize(
    "flow",
    [
        flows.parallel_map(f),
        flows.parallel_map(lambda v: flows.parallel_map(f)([v])[0]),
        trace(lambda v: [f(v[index]) for index in range(32)]),
        Struct(tuple(Call(f.value, Constant(index)) for index in range(32))),
    ],
)
def test_independent_calls_run_at_once(flow):
    everyone = threading.Barrier(32, timeout=30)
    runtime = Runtime(functions={"f": lambda v: (everyone.wait(), v)[1]})
    assert runtime.run(flow, None if isinstance(flow, Struct) else list(range(32))) == tuple(range(32))


def test_the_pool_is_bounded():
    places = threading.Semaphore(3)

    def occupy(_):
        if not places.acquire(blocking=False):
            return False
        threading.Event().wait(0.005)
        places.release()
        return True

    flow = flows.parallel_map(flows.parallel_map(f))
    assert Runtime(functions={"f": occupy}, workers=3).run(flow, [[0] * 5] * 5) == ((True,) * 5,) * 5


def test_threads_are_reused_and_outlive_the_run():
    flow = flows.repeat(5, f)
    threads = Runtime(functions={"f": lambda seen: [*seen, threading.current_thread()]}).run(flow, [])
    assert len(set(threads)) < 5
    assert threads[0].is_alive()


def test_no_error_is_lost_and_none_is_repeated():
    @trace
    def flow(value):
        broken = f(value)
        return f(broken), f(broken), flows.parallel_map(f)([1, "a", 0.0])

    with pytest.raises(RunError) as caught:
        Runtime(functions={"f": lambda n: 1 / n}).run(flow, 0)
    causes = [error.cause for error in caught.value.errors]
    assert len(causes) == 3
    assert "local step > custom_function: the operator f(0) raised ZeroDivisionError" in causes[0]
    assert "f('a') raised TypeError" in causes[1]


def test_a_call_that_hangs_times_out_and_frees_its_place():
    over = threading.Event()
    runtime = Runtime(functions={"f": lambda _: over.wait()}, timeout=0.05, workers=1)
    try:
        with pytest.raises(RunError, match=r"(?s)f\(1\) gave no answer in 0\.05 s.*f\(2\) gave no answer"):
            runtime.run(flows.parallel_map(f), [1, 2])
    finally:
        over.set()


def test_an_exhausted_iterator_is_an_error_like_any_other():
    with pytest.raises(RunError, match="raised StopIteration"):
        Runtime(functions={"f": lambda _: next(iter(()))}).run(f, 1)


def test_it_runs_inside_an_event_loop():
    async def notebook():
        return Runtime().run(flows.logical_not(), True)

    assert asyncio.run(notebook()) is False


@pytest.mark.parametrize("limits", [{"workers": 0}, {"timeout": float("nan")}, {"max_rounds": 1.5}, {"addresses": []}])
def test_bad_limits(limits):
    with pytest.raises(EinlogError, match=next(iter(limits))):
        Runtime(**limits)


@pytest.mark.parametrize("argument", [[5, 3], {"b": 3, "a": 5}, {"b": 3, "other": 5}, {"x": 5, "y": 3}])
def test_several_parameters_take_elements_by_label_and_then_in_order(tmp_path, argument):
    trace(lambda a, b: [a, b]).save(tmp_path / "pair.binpb")
    assert Runtime().run(flows.load(tmp_path / "pair.binpb"), argument) == (5, 3)
    assert Runtime(functions={"f": lambda a, b, scale=1: (a - b) * scale}).run(f, argument) == 2


@pytest.mark.parametrize("flow", [f, trace(lambda a, b: a)])
@pytest.mark.parametrize("argument", [[1], [1, 2, 3], "ab"])
def test_several_parameters_need_as_many_elements(flow, argument):
    with pytest.raises(RunError, match=r"expected a struct of 2, for \(a, b\)"):
        Runtime(functions={"f": lambda a, b: a}).run(flow, argument)


def test_async_functions_and_models_are_awaited():
    async def shout(text):
        await asyncio.sleep(0)
        return text + "!"

    runtime = Runtime(functions={"f": shout}, models={"m": shout})
    assert runtime.run(flows.serial_chain(f, flows.model_inference("m")), "a") == "a!!"
