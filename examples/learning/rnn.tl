// A recurrent network learns to repeat the bit that it saw two steps before.
domain Sequence = 64
domain Time = 10
domain Hidden = 8
output Bit[Sequence, Time]
Bit[s, t] = step(sin(s^2 + 3.7 s t + t^2))
Test(s) <- s in Sequence, s >= 48

param W[Hidden, Hidden]
param V[Hidden] = normal(0, 1)
param B[Hidden]
param Out[Hidden]
H[s, t, i] = tanh(W[i, j] H[s, t-1, j] + V[i] Bit[s, t] + B[i])

// At step t + 2 the score should agree in sign with the bit of step t.
Margin[s, t] = (Out[i] H[s, t+2, i]) (2 Bit[s, t] - 1)
Loss avg= softplus(-Margin[s, t]) if not Test(s)
minimize Loss with adam(lr=0.05), steps=60

Accuracy avg= Margin[s, t] > 0 if Test(s)
Accuracy?
