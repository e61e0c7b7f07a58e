"""Four models written in Einlog, each beside a hand-written peer, on one thread. Prints Markdown; fails on a miss.

python benchmarks/learning.py [gcn] [gpt2] [digits] [rnn]
"""

import statistics
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import einlog

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES, CORA = ROOT / "examples" / "learning", ROOT.parent / "shared" / "data" / "cora"
sys.path.insert(0, str(EXAMPLES))


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def alternating(first, second, repeats):
    """The median seconds of two jobs, run in turn after a warm-up so that both meet the same machine."""
    times = [(timed(first)[0], timed(second)[0]) for _ in range(repeats + 1)][1:]
    return tuple(map(statistics.median, zip(*times, strict=True)))


def ratio_row(name, ours, theirs, limit=None):
    target = "" if limit is None else f"at most {limit}"
    met = None if limit is None else ours / theirs <= limit
    return name, f"{ours * 1e3:,.2f} ms", f"{theirs * 1e3:,.2f} ms", f"{ours / theirs:.2f}", target, met


class Product(torch.autograd.Function):
    """A CSR matrix times a dense one, given the CSR form of its transpose too."""

    @staticmethod
    def forward(ctx, matrix, transposed, dense):
        ctx.transposed = transposed
        return matrix @ dense

    @staticmethod
    def backward(ctx, gradient):
        return None, None, ctx.transposed @ gradient


class HandGCN:
    """CSR features and adjacency, cached transposes, dropout on stored entries, and the fused optimiser."""

    def __init__(self, data, seed):
        torch.manual_seed(seed)
        words, edges, labels = (torch.tensor(data[name]).T for name in ("Uses", "Cites", "Label"))
        papers = labels.shape[1]
        self.labels = torch.zeros(papers, dtype=torch.long).index_put_((labels[0],), labels[1])
        self.train, self.test = (torch.tensor([n for n, s in data["Split"] if s == p]) for p in ("train", "test"))
        links = torch.cat([edges, torch.arange(papers).expand(2, -1)], 1).unique(dim=1)
        degree = links[0].bincount().float()
        self.adjacency = self.csr(links, (degree[links[0]] * degree[links[1]]).rsqrt())
        self.x = self.csr(words, 1 / words[0].bincount()[words[0]])
        numbered = torch.sparse_csr_tensor(
            self.x.crow_indices(), self.x.col_indices(), torch.arange(words.shape[1]).float()
        )
        self.xt = numbered.t().to_sparse_csr()
        self.order = self.xt.values().int()
        shapes = (self.x.shape[1], 16), (16, 7)
        self.w1, self.w2 = (torch.nn.init.xavier_uniform_(torch.empty(shape)).requires_grad_() for shape in shapes)
        self.optimiser = torch.optim.Adam([self.w1, self.w2], lr=0.01, weight_decay=5e-4, fused=True)

    @staticmethod
    def csr(places, values):
        matrix = torch.sparse_coo_tensor(places, values).to_sparse_csr()
        return torch.sparse_csr_tensor(matrix.crow_indices().int(), matrix.col_indices().int(), matrix.values())

    def scores(self, training):
        values = functional.dropout(self.x.values(), 0.5, training)
        x, xt = (
            torch.sparse_csr_tensor(m.crow_indices(), m.col_indices(), v, m.shape)
            for m, v in ((self.x, values), (self.xt, values.index_select(0, self.order)))
        )
        hidden = Product.apply(self.adjacency, self.adjacency, Product.apply(x, xt, self.w1)).relu()
        return Product.apply(self.adjacency, self.adjacency, functional.dropout(hidden, 0.5, training) @ self.w2)

    def fit(self, steps):
        for _ in range(steps):
            self.optimiser.zero_grad()
            functional.cross_entropy(self.scores(True)[self.train], self.labels[self.train]).backward()
            self.optimiser.step()
        return (self.scores(False).argmax(1) == self.labels)[self.test].float().mean().item()


def gcn():
    files = {"Cites": "edges", "Uses": "words", "Label": "labels"}
    data = {name: list(map(tuple, np.loadtxt(CORA / f"{file}.tsv", int).tolist())) for name, file in files.items()}
    data["Split"] = [(int(paper), str(part)) for paper, part in np.loadtxt(CORA / "split.tsv", str)]
    source = (EXAMPLES / "gcn.tl").read_text()
    long, short = einlog.compile(source), einlog.compile(source.replace("steps=200", "steps=10"))

    def ours(program, seed):
        return float(program.run(data, outputs=["Accuracy"], seed=seed)["Accuracy"].to_numpy())

    ours(short, 0), HandGCN(data, 0).fit(10)
    runs = []
    for seed in range(5):
        # The difference of a long and a short run leaves out reading, compiling and testing, on both sides.
        (mine, accuracy), (peer, theirs) = (
            timed(lambda s=seed: ours(long, s)),
            timed(lambda s=seed: HandGCN(data, s).fit(200)),
        )
        mine -= timed(lambda s=seed: ours(short, s))[0]
        peer -= timed(lambda s=seed: HandGCN(data, s).fit(10))[0]
        runs.append((accuracy, theirs, mine / 190, peer / 190))
    accuracy, theirs, mine, peer = zip(*runs, strict=True)
    mean = statistics.mean(accuracy)
    yield (
        "GCN on Cora, test accuracy over 5 seeds",
        f"{mean:.2%}",
        f"{statistics.mean(theirs):.2%}",
        "",
        "at least 81.0%",
        mean >= 0.81,
    )
    yield ratio_row("GCN on Cora, a training step", statistics.median(mine), statistics.median(peer), 1.5)


def gpt2():
    from gpt2 import MODEL, load_gpt2
    from transformers import AutoModelForCausalLM

    tokens = torch.randint(50257, (128,), generator=torch.Generator().manual_seed(0))
    peer = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        model, text = load_gpt2(Path(folder)), list(enumerate(tokens.tolist()))

        def ours():
            return model({"Text": text}, outputs=["Logit"])["Logit"]

        def theirs():
            return peer(tokens[None], use_cache=False).logits[0]

        error = (ours() - theirs()).abs().max().item()
        yield "GPT-2, largest difference of a logit", f"{error:.1e}", "", "", "at most 1e-3", error <= 1e-3
        yield ratio_row("GPT-2, 128 tokens", *alternating(ours, theirs, 9), 1.25)


def digits():
    from digit_addition import accuracy_of, make_task, read_digits

    task = make_task()
    pixels, (first, second) = torch.tensor(task.pixels), torch.tensor(task.pairs).T
    totals = torch.tensor(task.digits[task.pairs].sum(1))
    sums = (torch.arange(10)[:, None] + torch.arange(10) == totals[:, None, None]).float()

    def by_hand(seed):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Dropout(0.2), torch.nn.Linear(128, 10)
        net = torch.nn.Sequential(*layers)
        optimiser = torch.optim.Adam(net.parameters(), lr=0.01, fused=True)
        for _ in range(300):
            optimiser.zero_grad()
            chances = net(pixels).softmax(1)
            (-torch.einsum("ea,eab,eb->e", chances[first], sums, chances[second]).log().mean()).backward()
            optimiser.step()
        return net.eval()(pixels).argmax(1).numpy()

    runs = [(timed(lambda s=seed: read_digits(task, s)), timed(lambda s=seed: by_hand(s))) for seed in range(3)]
    ours, theirs = ([accuracy_of(task, read) for _, read in side] for side in zip(*runs, strict=True))
    mean = statistics.mean(ours)
    name = "Digit addition, accuracy on held-out digits over 3 seeds"
    yield name, f"{mean:.2%}", f"{statistics.mean(theirs):.2%}", "", "at least 97%", mean >= 0.97
    times = (statistics.median(seconds for seconds, _ in side) for side in zip(*runs, strict=True))
    yield ratio_row("Digit addition, a whole run", *times)


def rnn():
    generator = np.random.default_rng(0)
    w, v = generator.normal(0, 0.1, (64, 64)), generator.normal(0, 1, 64)

    def ours(steps):
        program = einlog.compile(
            f"H[*t+1, i] = tanh(W[i, j] H[*t, j] + V[i] sin(t)) if t < {steps}\nLast[i] = H[-1, i]"
        )
        return program.run({"W": w, "V": v}, outputs=["Last"])["Last"].to_numpy()

    def by_hand(steps):
        state = np.zeros(64)
        for step in range(steps):
            state = np.tanh(w @ state + v * np.sin(step))
        return state

    def peak(run, steps):
        tracemalloc.start()
        run(steps)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    ours(10)
    (mine, state), (peer, expected) = timed(lambda: ours(100_000)), timed(lambda: by_hand(100_000))
    if not np.allclose(state, expected):
        sys.exit("the recurrent network gave a wrong answer")
    small, large = peak(ours, 10_000), peak(ours, 100_000)
    name = "RNN with `*t`, peak memory at 100,000 steps (the peer: itself at 10,000)"
    yield (
        name,
        f"{large / 1e6:.2f} MB",
        f"{small / 1e6:.2f} MB",
        f"{large / small:.2f}",
        "constant",
        large < 1.2 * small,
    )
    yield ratio_row("RNN with `*t`, 100,000 steps (the peer: a NumPy loop)", mine, peer)


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (gcn, gpt2, digits, rnn)}
    if set(sys.argv[1:]) - benchmarks.keys():
        sys.exit(__doc__)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Sparse")
    print("| Measure | Einlog | Peer | Ratio | Target |\n|---|---|---|---|---|")
    missed = False
    for name in sys.argv[1:] or benchmarks:
        for *cells, met in benchmarks[name]():
            missed |= met is False
            print("| " + " | ".join(cells) + {None: "", True: ": met", False: ": MISSED"}[met] + " |", flush=True)
    sys.exit(missed)
