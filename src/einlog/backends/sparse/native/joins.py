"""The join: it binds one variable at a time, by intersecting rows, and takes the last variable a whole row at once."""

from __future__ import annotations

from einlog.backends.sparse.native import layout as L
from einlog.backends.sparse.native.machine import kernel, keys, poll, words
from einlog.backends.sparse.native.rows import list_keys
from einlog.backends.sparse.native.sums import add_children, add_to_sum, clear_sum, view_sum
from einlog.backends.sparse.native.tries import add_fact, add_row, child, empty, heap_of, owner_of, seal
from einlog.backends.sparse.native.views import copy_between, narrow, remove

_NO_LIMIT = 1 << 40


@kernel
def _narrowed(plan: int, level: int, worker: int, frame: int, smallest: int) -> int:
    """The frame's view, once every atom and comparison of the level has had its say; or 0 if that leaves nothing."""
    p, step, w = words(plan), words(level), words(worker)
    cursors, bound = words(w[L.CURSORS]), words(w[L.BOUND])
    least, most = 0, _NO_LIMIT
    for at in range(step[L.LIMITS], step[L.DESCENTS], 2):
        comparison, key = p[at], bound[p[at + 1]]
        if comparison <= L.EQUAL:
            most = min(most, key - (comparison == L.LESS))
        if comparison >= L.EQUAL and comparison != L.UNEQUAL:
            least = max(least, key + (comparison == L.GREATER))
    if least > most or copy_between(frame, smallest, least, most) == 0:
        return 0
    for at in range(step[L.MEET], step[L.LIMITS]):
        row, keep = cursors[p[at]], at < step[L.EXCEPT]
        if row and not (keep and row == smallest) and narrow(frame, row, keep) == 0:
            return 0
    for at in range(step[L.LIMITS], step[L.DESCENTS], 2):
        if p[at] == L.UNEQUAL and remove(frame, bound[p[at + 1]]) == 0:
            return 0
    return frame


@kernel
def _emit(plan: int, worker: int, row: int) -> int:
    """Add to the target the bound keys, or with a row, each of its keys after them."""
    p, w = words(plan), words(worker)
    for column in range(words(p[L.TARGET])[L.ARITY]):
        words(w[L.PREFIX])[column] = words(w[L.BOUND])[p[p[L.HEAD] + column]]
    if row:
        return add_row(p[L.TARGET], w[L.PART], w[L.PREFIX], row, w[L.SPARE])
    return add_fact(p[L.TARGET], w[L.PART], w[L.PREFIX])


@kernel
def _flush(plan: int, worker: int) -> int:
    frame = words(worker)[L.FRAMES] + 8 * L.FRAME_SIZE * (words(plan)[L.LEVELS] - 1)
    if view_sum(worker, frame):
        _emit(plan, worker, frame)
    return clear_sum(worker, frame)


@kernel
def _candidates(plan: int, level: int, worker: int, frame: int) -> int:
    """The row of keys that a level's variable can take, or 0 for none."""
    p, step, w = words(plan), words(level), words(worker)
    cursors = words(w[L.CURSORS])
    smallest: int = cursors[p[step[L.MEET]]]
    if step[L.DESCENTS] - step[L.MEET] == 1:
        return smallest
    for at in range(step[L.MEET] + 1, step[L.EXCEPT]):
        row = cursors[p[at]]
        if words(row)[L.COUNT] < words(smallest)[L.COUNT]:
            smallest = row
    return _narrowed(plan, level, worker, frame, smallest)


@kernel
def join(plan: int, worker: int) -> int:
    """Add this worker's share of a join to the plan's target."""
    p, w = words(plan), words(worker)
    for at in range(p[L.REQUIRED]):
        if words(p[p[L.ROOTS] + at])[L.COUNT] == 0:
            return 0
    cursors, bound = words(w[L.CURSORS]), words(w[L.BOUND])
    for at in range(p[L.ROOT_COUNT]):
        cursors[at] = p[p[L.ROOTS] + at]
    last, mode, flush, deepest = p[L.LEVELS] - 1, p[L.MODE], p[L.FLUSH], p[L.DEEPEST]
    frames, levels, stop = w[L.FRAMES], plan + 8 * p[L.STEPS], w[L.CONTROL] + 8 * L.STOP
    owner = p[L.OWNER] if w[L.TEAM] > 1 else -1
    depth, entering, work = 0, True, 0
    while depth >= 0 and poll(stop) == 0:
        frame, level = frames + 8 * L.FRAME_SIZE * depth, levels + 8 * L.LEVEL_SIZE * depth
        f = words(frame)
        if entering:
            entering = False
            row = _candidates(plan, level, worker, frame)
            if row == 0:
                depth -= 1
                continue
            work += 1
            if depth == last and mode != L.BY_KEY:
                if mode == L.BY_SUM:
                    add_to_sum(worker, row)
                elif mode == L.BY_ROW:
                    _emit(plan, worker, row)
                else:
                    words(p[L.TARGET])[bound[0]] += words(row)[L.COUNT]
                depth -= 1
                continue
            if depth == last and depth > deepest:
                # One witness is enough for the variables that the head lacks.
                _emit(plan, worker, 0)
                depth = deepest
                continue
            listed = words(row)[L.DATA]
            if words(row)[L.HIGH]:
                listed = f[L.KEYS]
                list_keys(row, listed)
            if depth == last - 1 and depth != owner and p[L.PRODUCT]:
                work += add_children(worker, plan + 8 * words(level)[L.DESCENTS], listed, words(row)[L.COUNT])
                depth -= 1
                continue
            f[L.AT], f[L.STOP_AT] = listed, listed + 4 * words(row)[L.COUNT]
        if depth == flush and w[L.SUM_HIGH]:
            _flush(plan, worker)
        if f[L.AT] == f[L.STOP_AT]:
            depth -= 1
            continue
        key = keys(f[L.AT])[0]
        f[L.AT] += 4
        if depth == owner and owner_of(key, w[L.TEAM]) != w[L.PART]:
            continue
        bound[depth] = key
        if depth == last:
            _emit(plan, worker, 0)
            work += 1
            continue
        for at in range(words(level)[L.DESCENTS], words(level)[L.LEVEL_END], 3):
            cursors[p[at + 1]] = child(cursors[p[at]], p[at + 2], key)
        depth += 1
        entering = True
    if w[L.SUM_HIGH]:
        _flush(plan, worker)
    w[L.WORK] += work
    return 0


@kernel
def run_phase(worker: int, phase: int) -> int:
    for index in range(words(phase)[L.PLAN_COUNT]):
        join(words(phase)[L.PLANS + index], worker)
    return 0


@kernel
def end_phase(worker: int, phase: int) -> int:
    """What one worker does once all have run a phase."""
    spare, plans = words(worker)[L.SPARE], words(phase + 8 * L.PLANS)
    count = words(phase)[L.PLAN_COUNT]
    for index in range(count):
        seal(worker, words(plans[index])[L.TARGET])
    for index in range(words(phase)[L.EMPTY_COUNT]):
        empty(plans[count + index], spare)
    return 0


@kernel
def run_rounds(worker: int, phases: int, count: int, limit: int) -> int:
    """Run rounds alone until the tries that the first phase empties stay empty, and return 0.

    Return 1 instead before a round that is worth sharing: one with over `limit` facts, or after one with as much work.
    """
    w, first = words(worker), words(words(phases)[0])
    while poll(w[L.CONTROL] + 8 * L.STOP) == 0:
        facts = 0
        for index in range(first[L.EMPTY_COUNT]):
            trie = first[L.PLANS + first[L.PLAN_COUNT] + index]
            for part in range(words(trie)[L.PARTS]):
                facts += words(heap_of(trie, part))[L.FACTS]
        if facts == 0:
            break
        work = w[L.WORK]
        w[L.WORK] = 0
        words(w[L.CONTROL])[L.ROUNDS] += 1
        if max(facts, work) > limit:
            return 1
        for index in range(count):
            run_phase(worker, words(phases)[index])
            end_phase(worker, words(phases)[index])
    return 0
