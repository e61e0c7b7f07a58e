"""A compiled program, and one run of it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from einlog.analysis import Analysis, analyse
from einlog.compiler.demand import demanded
from einlog.compiler.lower import lower
from einlog.diagnostics import EinlogError, ProgramError, did_you_mean, raise_all
from einlog.ir.graph import EinsumGraph, Output
from einlog.ir.symbols import File, Parameter, Supplied
from einlog.kernels.context import Context
from einlog.runtime.answers import Answer
from einlog.runtime.binding import Binding, bind, choose_library
from einlog.runtime.collector import collector_paused
from einlog.runtime.loading import Data, Loader
from einlog.runtime.operators import Operators
from einlog.runtime.options import Options, make_options
from einlog.runtime.pipeline import Pipeline, execute, specialise
from einlog.runtime.program_files import read_program
from einlog.runtime.replay import Replay, signature
from einlog.runtime.results import Result, UnknownTensor
from einlog.syntax import tree
from einlog.syntax.parser import parse, parse_query
from einlog.vm.machine import Executable

_MOST_PIPELINES = 32


@dataclass(frozen=True, slots=True)
class Origin:
    """What a program was compiled from. A saved graph has none."""

    statements: tuple[tree.Statement, ...]
    analysis: Analysis
    logic: str | Mapping[str, str] | None


class Program:
    """Immutable, and safe to run from several threads at once."""

    def __init__(
        self,
        graph: EinsumGraph,
        *,
        folder: Path | None = None,
        operators: Mapping[str, object] | None = None,
        optimise: bool = True,
        _origin: Origin | None = None,
    ) -> None:
        """Run a graph. It may read and write files only if it has a `folder`, to which paths are relative."""
        self.graph = graph
        self._loader, self._passes, self._origin = Loader(graph.symbols, folder), optimise, _origin
        self._operators = Operators(operators or {})
        self._named = {output.name: output for output in graph.outputs if output.role in ("tensor", "output")}
        self._pipelines: dict[object, Pipeline] = {}
        self._replays: dict[object, Replay | None] = {}
        self._learns = graph.objective is not None or any(
            isinstance(s.data, Parameter) for s in graph.symbols.sources.values()
        )

    def __repr__(self) -> str:
        return f"<Program of {len(self._named)} tensors>"

    def run(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        outputs: Iterable[str] | None = None,
        queries: Iterable[str] | None = None,
        **options: Any,
    ) -> Result:
        """Compute the program's queries, writes and declared outputs or, if they are named, only the `outputs`.

        `queries` replace the program's own. The options are those of `einlog run`.
        """
        if queries is not None:
            asked = self._asking([parse_query(text) for text in _texts(queries, "queries")])
            return asked.run(inputs, outputs=outputs, **options)
        inputs = {} if inputs is None else inputs
        names = None if outputs is None else _texts(outputs, "outputs")
        key = signature(inputs, names, options) if type(inputs) is dict and not self._learns else None
        if replay := self._replays.get(key):
            return Run(self, dict(inputs), replay.options).finish(
                replay.pipeline, replay.executable, replay.context(inputs)
            )
        chosen = make_options(options)
        run = Run(self, self._loader_for(chosen).supplied(inputs), chosen)
        if self._learns:
            from einlog.learning.training import train

            run = train(run)
        elif chosen.training:
            cause = f"{chosen.training[0][0]} is an option of training, and this program learns nothing"
            raise EinlogError(cause, fix="declare a `param` and a `minimize`, or drop the option")
        result = run.compute(names)
        if key is not None and not run.options.trace and all(run.data[name] is value for name, value in inputs.items()):
            replay = Replay.of(self._pipeline(names, run.supplied, run.options), result._context, run.options, inputs)
            self._replays = {**(self._replays if len(self._replays) < _MOST_PIPELINES else {}), key: replay}
        for output, answer in result._with_role("write"):
            self._write(output, answer)
        return result

    def module(self, inputs: Mapping[str, object] | None = None, **options: Any) -> Any:
        """The program as a `torch.nn.Module`, with some of its inputs fixed."""
        from einlog.learning import make_module

        return make_module(self, inputs or {}, options)

    def _loader_for(self, options: Options) -> Loader:
        """One that may leave a large file in place. Training keeps its data in memory, to cut batches from it."""
        return self._loader if self._learns else Loader(self.graph.symbols, self._loader.folder, options)

    def _asking(self, queries: Sequence[tree.Query]) -> Program:
        """The same program with other queries."""
        if self._origin is None:
            names = [query.body.text for query in queries if isinstance(query.body, tree.Name)]
            if len(names) < len(queries):
                raise ProgramError(
                    "a saved graph answers only for whole tensors", fix="ask for a tensor's name, or run its source"
                )
            kept = [output for output in self.graph.outputs if output.role != "query"]
            graph = replace(self.graph, outputs=(*kept, *(replace(self._output(name), role="query") for name in names)))
            return Program(graph, folder=self._loader.folder, operators=self._operators.supplied, optimise=self._passes)
        statements = [statement for statement in self._origin.statements if not isinstance(statement, tree.Query)]
        return build(
            (*statements, *queries), self._loader.folder, self._operators.supplied, self._origin.logic, self._passes
        )

    def _output(self, name: str) -> Output:
        if name not in self._named:
            raise UnknownTensor(f"the program has no tensor called {name}", fix=did_you_mean(str(name), self._named))
        return self._named[name]

    def _outputs(self, names: Sequence[str] | None) -> list[Output]:
        if names is not None:
            return [self._output(name) for name in names]
        asked = [output for output in self.graph.outputs if output.role != "tensor"]
        given = {source.name for source in self.graph.symbols.sources.values() if source.data == Supplied()}
        return asked or [output for output in self.graph.outputs if output.name not in given]

    def _pipeline(self, names: Sequence[str] | None, supplied: Iterable[str], options: Options) -> Pipeline:
        key = (None if names is None else tuple(names), frozenset(supplied), options.chaining)
        if (pipeline := self._pipelines.get(key)) is None:
            graph, outputs = self.graph, self._outputs(names)
            origin = self._origin if names is None and not self._learns and options.chaining != "forward" else None
            if origin and (backward := demanded(origin.analysis, always=options.chaining == "backward")):
                graph = replace(lower(backward, origin.logic), symbols=graph.symbols)
                outputs = [output for output in graph.outputs if output.role != "tensor"]
            pipeline = Pipeline(specialise(graph, outputs, key[1]), passes=self._passes)
            self._pipelines = {**(self._pipelines if len(self._pipelines) < _MOST_PIPELINES else {}), key: pipeline}
        return pipeline

    def _write(self, output: Output, answer: Answer) -> None:
        from einlog.data.files import holds_array, write_array, write_file

        try:
            path = self._loader.path(output.name)
            if not holds_array(path):
                names = [*output.columns, *answer.columns[len(output.columns) :]]
                names[-1:] = ["value_"] if names.count("value") > 1 else names[-1:]
                write_file(path, names, answer.chunks(), dict(output.options))
            elif not answer.boolean and not all(keys.tolist() == list(range(len(keys))) for keys in answer.axes):
                cause = f"{output.name} holds an array, whose positions from 0 would lose this tensor's keys"
                raise EinlogError(cause, fix="write a .csv or .parquet file, or declare the sizes of its domains")
            elif (array := answer.to_numpy()).dtype == object:
                raise EinlogError(
                    f"{output.name} cannot hold keys that are strings", fix="write a .csv or .parquet file"
                )
            else:
                write_array(path, str(dict(output.options).get("name", path.stem)), array)
        except EinlogError as error:
            raise error.at(output.span) from None


def _texts(given: object, option: str) -> list[str]:
    texts: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for text in texts:
        if not isinstance(text, str):
            raise EinlogError(f"{option} are given as strings, not as {text!r}", fix=f'write {option}=["Path"]')
    return texts


@dataclass(slots=True)
class Run:
    """A program with its inputs. `data` holds what is loaded so far, by source; a file joins it when needed."""

    program: Program
    data: dict[str, Data]
    options: Options
    supplied: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.supplied = frozenset(self.data)

    def load(self, pipeline: Pipeline, *, require: bool = True) -> None:
        """Load the sources that a pipeline reads, and those whose keys make up its domains."""
        loader, symbols = self.program._loader_for(self.options), self.program.graph.symbols
        domains = set(pipeline.domains)
        for name, source in symbols.sources.items():
            needed = name not in self.data and (name in pipeline.sources or not domains.isdisjoint(source.domains))
            if needed and (found := loader.own(source)) is not None:
                self.data[name] = found
        filled = {domain for name in self.data for domain in symbols.sources[name].domains}
        empty = {domain for domain in pipeline.ranged - filled if symbols.domains[domain].size is None}
        absent = [
            source for name, source in symbols.sources.items() if name not in self.data and source.data == Supplied()
        ]
        if require:
            raise_all(
                [loader.missing(s) for s in absent if s.name in pipeline.sources or not empty.isdisjoint(s.domains)]
            )

    def bind(self, pipeline: Pipeline) -> Binding:
        self.load(pipeline)
        sources = self.program.graph.symbols.sources
        outside = [
            data
            for name, data in self.data.items()
            if name in self.supplied or isinstance(sources[name].data, File | Parameter)
        ]
        return bind(
            self.program.graph.symbols,
            self.data,
            pipeline.domains,
            pipeline.sources,
            choose_library(outside, self.options),
        )

    def compute(self, names: Sequence[str] | None) -> Result:
        pipeline = self.program._pipeline(names, self.supplied, self.options)
        context = pipeline.context(self.bind(pipeline), self.options, self.program._operators.of(pipeline.calls))
        return self.finish(pipeline, pipeline.executable(context, self.options), context)

    def finish(self, pipeline: Pipeline, executable: Executable, context: Context) -> Result:
        registers = execute(executable, context)
        for warning in {(warning.cause, warning.span): warning for warning in context.warnings}.values():
            warnings.warn(warning, stacklevel=4)
        return Result(self, pipeline.graph.outputs, registers, context)


@collector_paused()
def build(
    statements: Sequence[tree.Statement],
    folder: Path | None,
    operators: Mapping[str, object],
    logic: str | Mapping[str, str] | None,
    optimise: bool,
) -> Program:
    try:
        analysis = analyse(statements, Operators(operators).returns)
        graph = lower(analysis, logic)
    except RecursionError:
        raise ProgramError(
            "an expression is nested too deeply to compile", fix="split it into several equations"
        ) from None
    return Program(
        graph, folder=folder, operators=operators, optimise=optimise, _origin=Origin(tuple(statements), analysis, logic)
    )


def _warned(program: Program) -> Program:
    for warning in program._origin.analysis.warnings if program._origin else ():
        warnings.warn(warning, stacklevel=3)
    return program


def compile(
    source: str | Iterable[tree.Statement],
    *,
    operators: Mapping[str, object] | None = None,
    files: bool = True,
    logic: str | Mapping[str, str] | None = None,
    optimise: bool = True,
) -> Program:
    """Compile a program's text, or statements built from formulas.

    With `files=False` it can neither read nor write a file. `logic` names the soft logic of `score`, or maps each of
    "and", "or", "not", "exists", "forall" and "implies" to its own. `optimise=False` turns the passes off.
    """
    with collector_paused():
        statements = (
            parse(source) if isinstance(source, str) else tuple(source) if isinstance(source, Iterable) else (source,)
        )
    if not all(isinstance(statement, tree.Statement) for statement in statements):
        raise EinlogError(
            f"compile takes a program's text, not a {type(source).__name__}", fix="for a file, use einlog.load"
        )
    return _warned(build(statements, Path() if files else None, operators or {}, logic, optimise))


def load(
    path: str | os.PathLike[str],
    *,
    operators: Mapping[str, object] | None = None,
    files: bool = True,
    logic: str | Mapping[str, str] | None = None,
    optimise: bool = True,
) -> Program:
    """Compile a file of Einlog or of Soufflé's dialect, or load a saved graph. The options are `compile`'s."""
    if not isinstance(path, str | os.PathLike):
        raise EinlogError(f"load takes a file's path, not a {type(path).__name__}", fix="for text, use einlog.compile")
    path = Path(path)
    folder = path.parent if files else None
    program = read_program(path, files=files)
    if isinstance(program, EinsumGraph):
        return Program(program, folder=folder, operators=operators, optimise=optimise)
    return _warned(build(program, folder, operators or {}, logic, optimise))
