// A two-layer graph convolutional network (Kipf and Welling, 2017) classifies papers by their words and citations.
domain Hidden = 16
input Cites(Paper, Paper)
input Uses(Paper, Word)
input Label(Paper, Class)
input Split(Paper, Part)

Link(n, m) <- Cites(n, m) or Cites(m, n)
Link(n, n) <- n in Paper
Degree[n] = Link(n, m)
A[n, m] = Link(n, m) / sqrt(Degree[n] Degree[m])
X[n, w] = Uses(n, w) / sum(v: Uses(n, v))

param W1[Word, Hidden]
param W2[Hidden, Class]
H[n, h] = relu(A[n, m] dropout(X[m, w], 0.5) W1[w, h])
LogP[n, c] = log_softmax(A[n, m] dropout(H[m, h], 0.5) W2[h, c])

Loss avg= -LogP[n, c] if Label(n, c), Split(n, "train")
minimize Loss with adam(lr=0.01, weight_decay=5e-4), steps=200

Right(n) <- Label(n, c), c = argmax(k: LogP[n, k])
Accuracy avg= Right(n) if Split(n, "test")
Accuracy?
