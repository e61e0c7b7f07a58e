// PageRank: a sum that reads itself is repeated until it settles.
Link(A, B), Link(A, C), Link(B, C), Link(C, A), Link(D, C)
Page(x) <- Link(x, _) or Link(_, x)
Pages = Page(x)
Out[x] = Link(x, y)
Rank[y] = 0.15 / Pages + 0.85 Link(x, y) Rank[x] / Out[x]

Rank?
