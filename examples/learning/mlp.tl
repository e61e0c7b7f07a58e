// A multilayer perceptron tells the points inside a circle from those outside, in mini-batches.
domain Point = 600
domain Coordinate = 2
domain Hidden = 16
output X[Point, Coordinate]
X[p, i] = sin(p (1.7 + 2.9 i))
Inside(p) <- sum(i: X[p, i]^2) < 0.9
Test(p) <- p in Point, p >= 400

param W1[Coordinate, Hidden]
param B1[Hidden] = uniform(-1, 1)
param W2[Hidden]
param B2
H[p, h] = relu(X[p, i] W1[i, h] + B1[h])
Score[p] = H[p, h] W2[h] + B2

Loss avg= softplus(Score[p]) - Inside(p) Score[p] if not Test(p)
minimize Loss with adam(lr=0.05), epochs=30, batch Point=100

Accuracy avg= step(Score[p]) == Inside(p) if Test(p)
Accuracy?
