import json
import re
import shutil
import subprocess

import pytest

import einlog
from einlog.ir.dot import quote, to_dot

KEY = '"]; x [URL="a"] <b>\\N&lt;'
SOURCE = f"""
Path(x, y) <- Edge(x, y), x != {json.dumps(KEY)}
Path(x, z) <- Path(x, y), Edge(y, z)
H[0] = 1
H[t+1] = 2 H[t] if t < 3
Path?
"""
STRING = r'"(?:[^"\\]|\\.)*"'


def test_text_cannot_leave_its_label():
    assert quote('a"\\N&b', "\n\0") == r'"a\"\\N&amp;b\n\\n\\x00"'
    outside = re.sub(STRING, "S", to_dot(einlog.compile(SOURCE).graph))
    assert "URL" not in outside
    assert '"' not in outside


def test_every_arrow_joins_two_boxes():
    text = to_dot(einlog.compile(SOURCE).graph)
    boxes = set(re.findall(rf"^ *({STRING}) \[label", text, re.MULTILINE))
    ends = {end for arrow in re.findall(rf"^ *({STRING}) -> ({STRING})", text, re.MULTILINE) for end in arrow}
    assert ends
    assert ends <= boxes
    assert text.count("subgraph") == 2


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_a_key_as_it_is():
    def shown(text):
        drawn = subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, text=True, check=True).stdout
        return [step["text"] for box in json.loads(drawn)["objects"] for step in box["_ldraw_"] if "text" in step]

    assert shown(f"digraph {{ a [label={quote(KEY)}] }}") == [KEY]
    assert "query Path" in shown(to_dot(einlog.compile(SOURCE).graph))
