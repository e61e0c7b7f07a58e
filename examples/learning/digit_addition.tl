// A network learns to read digits, though it is only ever told the sums of pairs of them.
domain Hidden = 128
domain Digit = 10
input Pixels[Image, Pixel]
input First(Pair, Image)
input Second(Pair, Image)
input Total(Pair, Sum)

param W1[Pixel, Hidden]
param B1[Hidden]
param W2[Hidden, Digit]
param B2[Digit]
H[n, h] = relu(Pixels[n, i] W1[i, h] + B1[h])
P[n, d] = softmax(dropout(H[n, h], 0.2) W2[h, d] + B2[d])

A[e, d] = First(e, n) P[n, d]
B[e, d] = Second(e, n) P[n, d]
Chance[e] = A[e, a] B[e, b] if Total(e, s), s == a + b

Loss = -avg(e: log(Chance[e]))
minimize Loss with adam(lr=0.01), steps=300

Reads(n, d) <- d = argmax(k: P[n, k])
