// A support vector machine with a Gaussian kernel tells the points inside a circle from those outside.
domain Point = 300
domain Coordinate = 2
output X[Point, Coordinate]
X[p, i] = sin(p^2 (1.7 + 2.9 i) / 100 + p i)
Y[p] = 2 (sum(i: X[p, i]^2) < 0.9) - 1
Train(p) <- p in Point, p < 220

// The kernel depends on no parameter, so it is computed once.
K[p, q] = exp(-(X[p, i] - X[q, i])^2 / 0.5) if Train(q)
param A[Point]
param B
Score[p] = K[p, q] A[q] + B

Loss = avg(p: relu(1 - Y[p] Score[p]) if Train(p)) + 0.001 Train(p) A[p] K[p, q] A[q]
minimize Loss with adam(lr=0.05), steps=100

Accuracy avg= Y[p] Score[p] > 0 if not Train(p)
Accuracy?
