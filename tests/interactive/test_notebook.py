import sys

import pytest

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a cell in a real kernel, and gives its status and what it showed."""
    folder = tmp_path_factory.mktemp("kernel")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(folder))
        kernel = manager.KernelManager(transport="tcp" if sys.platform == "win32" else "ipc")
        kernel.connection_file = str(folder / "k.json")
        kernel.start_kernel(cwd=str(folder))
    client = kernel.client()
    client.start_channels()

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120, stop_on_error=False)
        contents = [message["content"] for message in messages]
        html = "".join(content.get("data", {}).get("text/html", "") for content in contents)
        text = "".join(content.get("text", "") + "\n".join(content.get("traceback", ())) for content in contents)
        return reply["content"]["status"], html, text

    try:
        client.wait_for_ready(120)
        assert run("%load_ext einlog\nimport numpy as np, pandas as pd")[0] == "ok"
        yield run
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_a_cell_sees_frames_and_keeps_its_result(run):
    run("edges = pd.DataFrame({'a': ['A', 'B'], 'b': ['B', '<i>{1+1}']})\nPath = [('X', 'Y')]")
    rules = "\nPath(x, y) <- Edge(x, y)\nPath(x, z) <- Path(x, y), Edge(y, z)\nPath?"
    status, html, text = run("""%%einlog -i Edge=edges -o result --why 'Path(A, "<i>{1+1}")'""" + rules)
    assert status == "ok", text
    assert "Path: 3 rows" in html
    assert "<td>&lt;i&gt;{1+1}</td>" in html
    assert 'Edge(B, "<i>{1+1}")  given at the input Edge, row 1' in text
    assert "Path: 3 rows" in run("result['Path']")[1]
    run("Far = result['Path']")
    assert "N = 3" in run("%%einlog\nN = Far(x, y)\nN?")[1]
    assert "Path: 4 rows" in run("%%einlog -i Edge=edges\ninput Path(_, _)" + rules)[1]


def test_a_cell_sees_arrays_and_draws_a_heat_map(run):
    run("X = np.array([[1.0, 2], [3, -4]])")
    _, html, _ = run("%%einlog\nY[i, k] = X[i, j] X[j, k]\nY?")
    assert html.count("background-color") == 4
    assert 'title="1, 1: 22"' in html


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%einlog\nY[i] = Absent[i]\nY?", "<cell>:1:8: error: Absent is neither"),
        ("%%einlog -i E=nothing\nE(x)?", "no variable called nothing"),
        ("%%einlog --bogus\nA(1)", "No such option"),
    ],
)
def test_a_fault_fails_the_cell_without_a_traceback(run, cell, message):
    status, _, text = run(cell)
    assert status == "error"
    assert message in text
    assert "Traceback" not in text
