"""Reading networks: one model in every format, however it was saved, and malformed files."""

import gzip
import unicodedata

import numpy as np
import pytest

from einlog.diagnostics import DataError, EinlogError, EinlogWarning
from einlog.graphical import Network, load_network

BIF = """network test { property "a; {b}"; }
variable Age { type discrete [ 2 ] { <5, 12+ }; property url = http://example.org/a; }
variable Café { type discrete [ 3 ] { Asy/Patch, (0_5], None }; }
variable Out { type discrete [ 2 ] { yes, no }; }
probability ( Age ) { table 0.3, 0.7; }
probability ( Café ) { table 0.2, 0.5, 0.3; }
probability ( Out | Café, Age ) {
  (None, 12+) 0.6, 0.4; // in any order (really)
  (Asy/Patch, <5) 0.1, 0.9;
  ((0_5], <5) 0.3, /* inside */ 0.7;
  (Asy/Patch, 12+) 0.2, 0.8;
  ((0_5], 12+) 0.4, 0.6;
  (None, <5) 0.5, 0.5;
}
"""
JAVA_BAYES = """// Bayesian Network
network "Test" { //3 variables
}
variable "Age" { type discrete[2] { "<5" "12+" }; property "position = (1, 2)" ; }
variable "Café" { type discrete[3] { "Asy/Patch" "(0_5]" "None" }; }
variable "Out" { type discrete[2] { "yes" "no" }; }
probability ( "Age" ) { table 0.3 0.7 ; }
probability ( "Café" ) { default 0.2 0.5 0.3 ; }
probability ( "Out" "Café" "Age" ) { table 0.1 0.2 0.3 0.4 0.5 0.6 0.9 0.8 0.7 0.6 0.5 0.4 ; }
"""
HUGIN = """% made by hand
net { node_size = (80 40); HR_Desc = "a; b % c"; }
node Age { states = ("<5" "12+"); }
discrete node Café { label = "x"; states = ("Asy/Patch" "(0_5]" "None"); }
node Out { states = ("yes" "no"); }
potential (Age |) { data = (0.3 0.7); }
potential (Café) { data = (0.2 0.5 3E-001); experience = 3; }
potential (Out | Café Age) {
  data = (((0.1 0.9) (0.2 0.8))  % Café=Asy/Patch; first
          ((0.3 0.7) (0.4 0.6)) ((0.5 0.5) (0.6 0.4)));
}
"""
XML = """
<?xml version="1.0" encoding="US-ASCII"?>
<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*>]>
<BIF VERSION="0.3"><NETWORK>
<VARIABLE TYPE="nature"><NAME>Age</NAME><OUTCOME>&lt;5</OUTCOME><OUTCOME>12+</OUTCOME></VARIABLE>
<VARIABLE><NAME> Café </NAME><OUTCOME>Asy/Patch</OUTCOME><OUTCOME>(0_5]</OUTCOME><OUTCOME>None</OUTCOME></VARIABLE>
<VARIABLE><NAME>Out</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<DEFINITION><FOR>Age</FOR><TABLE>0.3 0.7</TABLE></DEFINITION>
<DEFINITION><FOR>Café</FOR><TABLE>0.2 0.5 0.3</TABLE></DEFINITION>
<DEFINITION><FOR>Out</FOR><GIVEN>Café</GIVEN><GIVEN>Age</GIVEN>
<TABLE>0.1 0.9 0.2 0.8 <!-- more --> 0.3 0.7 0.4 0.6 0.5 0.5 0.6 0.4</TABLE></DEFINITION>
</NETWORK></BIF>
"""
UAI = """BAYES
3
2 3 2
3
1 0
1 1
3 1 0 2 # Out

2 0.3 0.7
3 0.2 0.5 0.3
12 0.1 0.9 0.2 0.8 0.3 0.7
0.4 0.6 0.5 0.5 0.6 0.4
"""
OUT = np.array([[[0.1, 0.9], [0.2, 0.8]], [[0.3, 0.7], [0.4, 0.6]], [[0.5, 0.5], [0.6, 0.4]]])
SAVED = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r").encode("cp1252"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "model").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_network(tmp_path / "model")

    return load


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("text", [BIF, JAVA_BAYES, HUGIN, XML, UAI], ids=["bif", "javabayes", "net", "xml", "uai"])
def test_one_network_however_it_is_written(text, saved, load):
    network = load(SAVED[saved](text))
    if text is not UAI:
        assert network.variables == {"Age": ("<5", "12+"), "Café": ("Asy/Patch", "(0_5]", "None"), "Out": ("yes", "no")}
    age, cafe, out = network.variables
    assert [scope for scope, _ in network.factors] == [(age,), (cafe,), (cafe, age, out)]
    np.testing.assert_allclose(network.factors[2][1], OUT, rtol=1e-15)
    assert next(iter(network.infer().marginals[out].values())) == pytest.approx(0.39, abs=1e-15)


def test_a_hugin_class_with_numbered_states(load):
    text = 'class C { inputs = (); node N { states = ("" ""); state_values = (3 4); } potential (N) { data = (1 0); } }'
    assert load(text).variables == {"N": ("3", "4")}


def test_rows_are_divided_by_their_sums(load, recwarn):
    assert load(BIF.replace("0.3, 0.7;", "0.3000003, 0.7;")).log_evidence() == pytest.approx(0, abs=1e-15)
    assert not recwarn
    with pytest.warns(EinlogWarning, match=r"model:7:1.*Out given Café=None, Age=12\+ sum to 1.01"):
        assert load(BIF.replace("0.6, 0.4", "0.61, 0.4")).factors[2][1][2, 1, 0] == pytest.approx(0.61 / 1.01)


def test_a_row_of_zeros_rules_its_parents_states_out(load):
    with pytest.warns(EinlogWarning, match="sum to 0"):
        network = load(BIF.replace("0.6, 0.4", "0, 0"))
    assert np.exp(network.log_evidence()) == pytest.approx(1 - 0.3 * 0.7)


def test_unnormalised_uai_tables_are_kept(load):
    with pytest.warns(EinlogWarning, match="read as a factor graph"):
        assert np.exp(load(UAI.replace("2 0.3 0.7", "2 0.3 0")).log_evidence()) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "message"),
    [
        (BIF, "(None, <5)", "(Nine, <5)", 13, r"no state 'Nine'(?s:.*)its states are Asy/Patch, \(0_5\], None"),
        (BIF, "(None, <5)", "(None, 12+)", 13, "given twice"),
        (BIF, "(None, <5)", "(None)", 13, "names 1 states, but Out has 2 parents"),
        (BIF, "  (None, <5) 0.5, 0.5;\n", "", 7, r"no row \(None, <5\)"),
        (BIF, "0.5, 0.5", "0,5, 0,5", 13, "needs 2 numbers here, but there are 4"),
        (BIF, "0.5, 0.5", "0.5, O.5", 13, "'O.5' is not a number"),
        (BIF, "0.5, 0.5", "0_5, 0.5", 13, "'0_5' is not a number"),
        (BIF, "0.5, 0.5", "1.5, -0.5", 7, "holds -0.5"),
        (BIF, "0.5, 0.5", "nan, 0.5", 7, "holds nan"),
        (BIF, "0.5, 0.5", "1e308, 1e308", 7, "sum to inf"),
        (BIF, "0.5, 0.5;\n}", "0.5, 0.5;", 13, "the file ends"),
        (BIF, "[ 3 ]", "[ 4 ]", 3, "declared with 4 states, but lists 3"),
        (BIF, "yes, no", "yes, yes", 4, "lists the state 'yes' twice"),
        (BIF, "variable Out", "variable Age", 4, "declared twice"),
        (BIF, "Café, Age )", "Café, Aeg )", 7, r"'Aeg' is not declared(?s:.*)the variables are Age, Café, Out"),
        (BIF, "Café, Age )", "Café, Out )", 7, "names a variable twice"),
        (BIF, "( Age ) { table", "( Age | Out ) { default", 5, "cycle: Age -> Out -> Age"),
        (BIF, "probability ( Age ) { table 0.3, 0.7; }", "", 2, "Age has no table"),
        (BIF, "( Café ) { table 0.2, 0.5, 0.3", "( Age ) { table 0.5, 0.5", 6, "Age has two tables"),
        (JAVA_BAYES, "0.1 0.2 0.3 0.4 0.5 0.6 0.9 0.8 0.7 0.6 0.5 0.4", "0.1 0.9 " * 6, 9, "row by row"),
        (HUGIN, "discrete node", "continuous node", 4, "does not read continuous nodes"),
        (HUGIN, "(0.6 0.4)", "(0.6)", 8, "has 11 numbers"),
        (HUGIN, "(0.6 0.4)", "(0.6 x)", 10, "'x' is not a number"),
        (HUGIN, "data = (0.3 0.7);", "", 6, "has no `data`"),
        (XML, "</NAME><OUTCOME>yes", "<OUTCOME>yes", 7, "not well-formed"),
        (XML, "nature", "decision", 5, "does not read decision nodes"),
        (XML, "<FOR>Age</FOR>", "", 8, "expected one <FOR>"),
        (XML, "<!ELEMENT BIF (NETWORK)*>", '<!ENTITY a "b">', 3, "entity a is not expanded"),
        (UAI, "3 1 0 2", "3 1 0 7", 7, "'7' is not declared"),
        (UAI, "2 3 2", "2 3.5 2", 3, "expected a number of states"),
        (UAI, "2 3 2", "2 99999999999 2", 3, "limit"),
        (UAI, "0.6 0.4\n", "0.6\n", 12, "the file ends"),
        (UAI, "0.6 0.4\n", "0.6 0.4\n1", 13, "more follows"),
        (UAI, "BAYES", "a,b", 1, "not a network"),
        (UAI, UAI, "", 1, "empty"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_malformed_file_gives_its_line(text, old, new, line, message, load):
    assert old in text
    with pytest.raises(DataError, match=message) as caught:
        load(text.replace(old, new))
    assert caught.value.span.line == line


def test_a_huge_table_is_refused_before_it_is_made(load):
    names = [f"v{n}" for n in range(31)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    with pytest.raises(DataError, match="past the limit"):
        load(f"{text} probability ({', '.join(names)}) {{ default 1, 0; }}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Network({"a": 2, "b": 3}, {("a", "b"): np.ones((3, 2))}), r"shape \(3, 2\)"),
        (lambda: Network({"a": 2}, {"a": [1, -1]}), "holds -1"),
        (lambda: Network({"a": 2}, {"a": [[1], [1, 2]]}), "not an array of real numbers"),
        (lambda: Network({"a": 2}, {"a": [1j, 1]}), "not an array of real numbers"),
        (lambda: Network({"a": 2}, {"b": [1, 1]}), "'b' is not declared"),
        (lambda: Network({"a": 2}, [np.ones(2)]), "is not a factor"),
        (lambda: Network({"a": 0}, []), "has no states"),
        (lambda: Network({"a": {"x", "y"}}, []), "has no order"),
        (lambda: Network({}, []), "no variables"),
        (lambda: Network(["a"], []), "must be a dict"),
        (lambda: Network({"a": 2}, [], memory="lots"), "not an amount of memory"),
        (lambda: Network.bayesian({"a": 2, "b": 2}, {"a": ["b"], "b": ["a"]}), "cycle"),
        (lambda: Network.bayesian({"a": 2, "b": 2}, {}, {"a": [0.5, 0.5]}), "b has no table"),
        (lambda: load_network("nowhere.bif"), "does not exist"),
    ],
)
def test_a_malformed_network_from_python(make, message):
    with pytest.raises(EinlogError, match=message):
        make()


def test_a_network_keeps_its_own_tables():
    table = np.array([1.0, 3.0])
    network = Network({"a": 2}, {"a": table})
    table[0] = 0
    assert network.infer().marginals["a"][0] == 0.25
    assert not network.factors[0][1].flags.writeable


def test_published_files(shared):
    expected = load_network(shared / "data/networks/bif/alarm.bif.gz").infer({"HR": "HIGH"})
    found = load_network(shared / "data/networks/net/alarm.net").infer({"HR": "HIGH"})
    for name, states in expected.marginals.items():
        assert found.marginals[name] == pytest.approx(states, abs=1e-5)
    dog = load_network(shared / "data/networks/xmlbif/dog.bifxml")
    assert dog.infer({"bowel-problem": "false", "family-out": "true"}).marginals["dog-out"]["true"] == pytest.approx(
        0.9
    )
