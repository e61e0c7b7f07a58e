// Graph attention. Each node should report the value of its one trusted neighbour, and has to learn whom to heed.
domain Node = 120
domain Feature = 2
domain Hidden = 4
Edge(n, m) <- n in Node, m in Node, (m - n) % 120 < 4
output X[Node, Feature]
X[n, f] = (f == 0) (2 step(sin(n^2)) - 1) + (f == 1) (n % 4 == 0)
Target[n] = step(X[m, 0]) if Edge(n, m), m % 4 == 0
Test(n) <- n in Node, n >= 80

param W[Feature, Hidden]
param Own[Hidden]
param Other[Hidden]
param Out[Hidden]
Z[n, h] = X[n, f] W[f, h]
Attention[n, m.] = softmax(leaky_relu(Own[h] Z[n, h] + Other[h] Z[m, h], 0.2)) if Edge(n, m)
Score[n] = Attention[n, m] Z[m, h] Out[h]

Loss avg= softplus(Score[n]) - Target[n] Score[n] if n in Node, not Test(n)
minimize Loss with adam(lr=0.1), steps=60

Accuracy avg= step(Score[n]) == Target[n] if Test(n)
Accuracy?
