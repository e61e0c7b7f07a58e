"""The records that Python and the kernels share. Each is an array of 64-bit words, and these are its fields.

A key is a 32-bit number from 0 to its column's width. A pointer is an address held in a word, and 0 is none.
"""

# The operations of the one entry point.
LOAD, SEAL, RUN_PHASE, END_PHASE, RUN_ROUNDS, UNPACK, RELEASE, GROUP, RANK, SWEEP, SPREAD, RELAX = range(12)

# Control, one for all the workers of a job. STOP holds a reason, which the kernels poll.
STOP, ALLOCATED, BUDGET, TICKET, ROUNDS = range(5)
CONTROL_SIZE = 5
INTERRUPTED, OVER_BUDGET, NEGATIVE_CYCLE = 1, 2, 3

# A row is a set of keys. With HIGH = 0, DATA points to COUNT sorted keys and has ROOM for more. Otherwise it points
# to where word 0 of a bit set would be, the words from LOW to HIGH are in use, and ROOM packs the range that is
# allocated. A row of a trie's inner level has CHILDREN too: a hash table from each of its keys to a row.
DATA, COUNT, LOW, HIGH, ROOM, CHILDREN = range(6)
LEAF_SIZE, ROW_SIZE = 5, 6

# A heap hands out memory from a chain of slabs, to one worker. FIRST_SLAB is word 0, as a slab's link to the next is.
# FRESH is a row: the first keys that this worker has added to its trie since the trie was last sealed.
FIRST_SLAB, SLAB, FREE, END, HEAP_CONTROL, WORD_LIMIT, FACTS, FRESH = range(8)
HEAP_SIZE = 16

# A trie holds a relation. TABLE leads from a first key to its row, and there is a heap for each of PARTS workers.
ARITY, TABLE, TABLE_WIDTH, LAST_WIDTH, PARTS, HEAPS, ROOT = range(7)
TRIE_SIZE = ROOT + ROW_SIZE

# A worker's private state. SUM is a bit set in which rows are united, and MARKS has a bit for each word of it.
CONTROL, PART, TEAM, WORK, SPARE, SUM, MARKS, SUM_LOW, SUM_HIGH, PREFIX, BOUND, CURSORS, FRAMES = range(13)
WORKER_SIZE = 16

# A frame, one for each variable of a join. It starts with a row, made in the buffers KEYS and BITS.
KEYS, BITS, AT, STOP_AT = range(ROW_SIZE, ROW_SIZE + 4)
FRAME_SIZE = ROW_SIZE + 4

# A plan binds LEVELS variables in turn. HEAD, ROOTS and STEPS are offsets into the plan: of the level of each column
# of the TARGET, of each cursor's first row, and of the levels. The first REQUIRED roots are those of positive atoms.
# Threads share the keys of the level OWNER. DEEPEST is the last level in the head, and a sum is emitted before the
# level FLUSH moves on. PRODUCT says that the last two levels are a plain matrix product.
LEVELS, TARGET, MODE, OWNER, DEEPEST, FLUSH, PRODUCT, HEAD, ROOTS, ROOT_COUNT, REQUIRED, STEPS = range(12)
PLAN_SIZE = 12
# How the last level is written: a key at a time, as a row, as a row added to the sum, or as its count.
BY_KEY, BY_ROW, BY_SUM, BY_COUNT = range(4)

# A level holds the offsets at which its lists start, each ending where the next starts: the cursors to intersect,
# those to subtract, (comparison, level) pairs, and (cursor, next cursor, trie or 0) triples to follow once bound.
MEET, EXCEPT, LIMITS, DESCENTS, LEVEL_END = range(5)
LEVEL_SIZE = 5
LESS, AT_MOST, EQUAL, AT_LEAST, GREATER, UNEQUAL = range(6)

# A phase lists plans, none of which reads what another writes, and then the tries to empty after them.
PLAN_COUNT, EMPTY_COUNT, PLANS = range(3)

# A search of a graph, from many lanes. Edges, seeds and gate cells are grouped: each *_STARTS gives the offsets.
# OWNERS gives each node's member, and UNRANKED its number in a tile. NEGATIVE says that some weight is.
(
    NODES, BATCHES, EDGE_STARTS, EDGE_TARGETS, EDGE_DATA, SEED_STARTS, SEED_NODES, SEED_DATA,
    CELL_STARTS, CELLS, CELL_BITS, GATE_STARTS, GATES, MEMBERS, OWNERS, UNRANKED, NEGATIVE, TILES,
) = range(18)  # fmt: skip
SEARCH_SIZE = 18

# A gate masks the lanes that may cross an edge, by a word for its source, for its target, or for every node alike.
GATE_OFFSET, GATE_SIDE, GATE_FLIP = range(3)
GATE_SIZE = 3
AT_SOURCE, AT_TARGET, ANYWHERE = range(3)

# A searcher's private state.
SEARCH_HEAP, HELD, REACHED, DIRTY, DIRTY_MARKS, MASKS, TALLY, PLACES, QUEUE, PARENTS, STAMPS = range(11)
SEARCHER_SIZE = 16

# A tile is what one batch of lanes reached: TILE_COUNT nodes, and a word for each, of lanes or a distance.
TILE_COUNT, TILE_NODES, TILE_WORDS = range(3)
TILE_SIZE = 3

# How far the listing of some tiles has come, and what it wants: a word of lanes for each batch, any flags of nodes.
# With BY_LANE, a dense tile is listed a lane at a time, and PASSES holds the batch's lanes that are still to come.
SPREAD_TILES, BATCH, INDEX, PASSES, BATCH_END, FIRST_NODE, END_NODE, WANTED_LANES, WANTED_NODES, BY_LANE, VALUED = (
    range(11)
)
SPREAD_SIZE = 11
