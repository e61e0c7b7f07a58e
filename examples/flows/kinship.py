"""A model reads a story, rules check what it read and have it repaired, and the answer comes with its proof.

python kinship.py [--model NAME]            answers one question
python kinship.py --stories 100 [--seed N]  scores the flow beside the model alone, on generated stories
"""

import argparse
import random
import re
from collections import Counter

from einlog import flows
from einlog.operators.models import HuggingFace

CHECKS = """
OwnParent(x) <- Parent(x, x)
Stranger(x) <- (Parent(x, _) or Parent(_, x)), not Mentioned(x)
Violation(x) <- OwnParent(x) or Stranger(x)
"""
REASONING = """
Grandparent(x, z) <- Parent(x, y), Parent(y, z)
Answer(x) <- Asked(z), Grandparent(x, z)
"""
QUESTION = "Read the text and answer with a name.\nText: {text}\nQuestion: "
REPAIR = "This reading of the text breaks a rule:\n{proof}\n\n" + QUESTION
FUNCTIONS = {"names": lambda text: [[name] for name in re.findall(r"[A-Z][a-z]+", text)], "lines": "\n".join}

parse = flows.parse_facts({"Parent": ["string", "string"]})


def ask(template):
    return flows.serial_chain(flows.prompt_template(template), flows.model_inference("reader", max_tokens=8))


def reading(sentence, parent, child):
    """The state of the repair loop: a sentence, and the fact read from it, as text."""
    return sentence, flows.prompt_template('Parent("{parent}", "{child}")')(parent=parent, child=child)


@flows.trace
def extract(sentence):
    parent = ask(QUESTION + "What is the name of the parent?")(sentence)
    return reading(sentence, parent, ask(QUESTION + "What is the name of the child?")(sentence))


@flows.trace
def evidence(sentence, fact):
    return {"Parent": parse(fact)[0], "Mentioned": flows.custom_function("names")(sentence)}


is_sound = flows.serial_chain(evidence, flows.check(CHECKS, "Violation"), flows.logical_not())


@flows.trace
def repair(sentence, fact):
    proof = flows.explain(CHECKS, "Violation")(evidence(sentence, fact))
    child = ask(REPAIR + "What is the name of the child?")(proof=proof, text=sentence)
    parent = ask(REPAIR + "Who is the parent of {child}?")(proof=proof, text=sentence, child=child)
    return reading(sentence, parent, child)


@flows.trace
def read(sentence):
    """A fact that two repairs do not mend is dropped."""
    state = flows.repeated_conditional_chain(2, is_sound, repair)(extract(sentence))
    return flows.conditional(is_sound(state), lambda: state[1], "")


@flows.trace
def answer(sentences, person):
    """The grandparents, the proof of the first, and the facts that were read."""
    parents = parse(flows.custom_function("lines")(flows.parallel_map(read)(sentences)))[0]
    inputs = {"Parent": parents, "Asked": [[person]]}
    proof = flows.conditional(
        flows.check(REASONING, "Answer")(inputs),
        lambda: flows.explain(REASONING, "Answer")(inputs),
        "No grandparent follows from the facts that were read.",
    )
    return {"answers": flows.program(REASONING, ["Answer"])(inputs)[0], "proof": proof, "facts": parents}


alone = ask(QUESTION + "Who is the grandparent of {person}?")

WOMEN = ["Ann", "Carol", "Eve", "Mia", "Zoe", "Ivy", "Ruth", "Nina", "Lucy", "Emma"]
MEN = ["Bob", "Dan", "Tom", "Leo", "Max", "Carl", "Hugo", "Owen", "Paul", "Fred"]
PHRASINGS = [
    "{parent} is the {mother} of {child}.",
    "{child} is {parent}'s {daughter}.",
    "{parent} has a {daughter} called {child}.",
    "{child}'s {mother} is {parent}.",
    "{child} was born to {parent}.",
    "{child} is the child of {parent}.",
]


def story(draw):
    """Two families of three generations, in four shuffled sentences; a grandchild, the grandparent, and the facts."""
    a, b, c, d, e, f = draw.sample(WOMEN + MEN, 6)
    facts = draw.sample([(a, b), (b, c), (d, e), (e, f)], 4)
    sentences = [
        draw.choice(PHRASINGS).format(
            parent=parent,
            child=child,
            mother="mother" if parent in WOMEN else "father",
            daughter="daughter" if child in WOMEN else "son",
        )
        for parent, child in facts
    ]
    return sentences, c, a, set(facts)


def score(runtime, stories, seed):
    draw, counts = random.Random(seed), Counter()
    for _ in range(stories):
        sentences, person, truth, facts = story(draw)
        result = runtime.run(answer, [sentences, person])
        found = [name for (name,) in result["answers"]]
        guess = runtime.run(alone, {"text": " ".join(sentences), "person": person})
        counts["flow: " + ("right" if found == [truth] else "wrong" if found else "no answer")] += 1
        counts["model alone: " + ("right" if re.findall(r"[A-Z][a-z]+", guess) == [truth] else "wrong")] += 1
        counts["facts: right"] += len(facts & set(result["facts"]))
        counts["facts: wrong"] += len(set(result["facts"]) - facts)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--stories", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    host = flows.Runtime(models={"reader": HuggingFace(options.model)}, functions=FUNCTIONS)
    if options.stories:
        for outcome, count in sorted(score(host, options.stories, options.seed).items()):
            print(f"{outcome:20}{count:4}")
    else:
        print(host.run(answer, [["Zoe was born to Ivy.", "Dan is Zoe's son."], "Dan"])["proof"])
