import runpy
from pathlib import Path

from operators.hub import FLAN, MINI_LM, pretrained

from einlog import flows

EXAMPLES = Path(__file__).parents[2] / "examples" / "flows"


def test_records_match_by_meaning_with_one_model_call(monkeypatch):
    example, model, batches = runpy.run_path(EXAMPLES / "match_records.py"), pretrained(MINI_LM), []
    encode = model._encode
    monkeypatch.setattr(model, "_encode", lambda texts: batches.append(sorted(texts)) or encode(texts))
    result = example["match"](model, example["TITLES"])
    assert dict(result["First"]) == {1: 1, 2: 1, 3: 1, 4: 4, 5: 4, 6: 4}
    assert (1, 3) in set(result["Same"]) - set(result["Match"])
    assert batches == [sorted({title for _, title in example["TITLES"]})]


def test_a_violations_proof_goes_back_to_the_model():
    example, repairs = runpy.run_path(EXAMPLES / "kinship.py"), []

    def reader(prompt, max_tokens):
        """It reads the first sentence well, the second only when it is corrected, and the third never."""
        asks_parent = "parent" in prompt.splitlines()[-1]
        if "Text: Ann" in prompt:
            return "Ann" if asks_parent else "Bob"
        if "Text: Bob" in prompt and "breaks a rule" in prompt:
            repairs.append(prompt)
            return "Bob" if asks_parent else "Eve"
        return "Bob"

    runtime = flows.Runtime(models={"reader": reader}, functions=example["FUNCTIONS"])
    result = runtime.run(example["answer"], [["Ann had Bob.", "Bob had Eve.", "Max had Zoe."], "Eve"])
    assert (list(result["answers"]), result["facts"]) == ([("Ann",)], (("Ann", "Bob"), ("Bob", "Eve")))
    assert ["Parent(Bob, Bob)" in prompt.replace('"', "") for prompt in repairs] == [True, True]
    assert "Parent(Bob, Eve)" in result["proof"].replace('"', "")


def test_a_real_model_reads_a_story():
    example = runpy.run_path(EXAMPLES / "kinship.py")
    runtime = flows.Runtime(models={"reader": pretrained(FLAN)}, functions=example["FUNCTIONS"])
    result = runtime.run(example["answer"], [["Zoe was born to Ivy.", "Dan is Zoe's son."], "Dan"])
    assert list(result["answers"]) == [("Ivy",)]
    assert "Parent(Ivy, Zoe)" in result["proof"].replace('"', "")


def test_the_saved_flow_runs():
    runtime = flows.Runtime(models={"/local/small": str.upper})
    assert runtime.run(flows.load(EXAMPLES / "translate.txtpb"), "hi") == "TRANSLATE TO GERMAN: HI"
