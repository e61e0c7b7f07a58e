// Shortest paths over a table. A town that cannot be reached has no entry, so there is no infinity to choose.
Listed[a, b] = table("roads.csv", header=true)
Road[a, b] min= Listed[a, b]
Road[a, b] min= Listed[b, a]

Dist[Oslo] = 0
Dist[b] min= Dist[a] + Road[a, b]

Dist?
