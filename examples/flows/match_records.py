"""Match records by what they mean, with a model inside a rule, then close the matches transitively."""

import einlog
from einlog.operators import Operator
from einlog.operators.models import HuggingFace

RULES = """
Match(a, b) <- Title(a, s), Title(b, t), a < b, similar(s, t) > 0.6
Same(a, b) <- Match(a, b) or Match(b, a)
Same(a, c) <- Same(a, b), Same(b, c)
First[a] min= b if Same(a, b)
"""

TITLES = [
    (1, "Wireless headphones with noise cancelling"),
    (2, "Bluetooth noise-cancelling headset"),
    (3, "Bluetooth headset with microphone"),
    (4, "Stainless steel water bottle"),
    (5, "Steel bottle for drinking water"),
    (6, "Stainless steel water bottle"),
    (7, "Paperback atlas of the world"),
]


def match(model, titles):
    program = einlog.compile(RULES, operators={"similar": Operator(model.similarity)})
    return program.run({"Title": titles}, outputs=["Match", "Same", "First"])


if __name__ == "__main__":
    result = match(HuggingFace("sentence-transformers/all-MiniLM-L6-v2"), TITLES)
    first = dict(result["First"])
    for record, title in TITLES:
        print(f"group {first.get(record, record):.0f}: {title}")
