// A transformer block learns to write, at each position, the token that came before it.
domain Text = 128
domain Position = 6
domain Token = 5
domain Width = 16
domain Head = 2
domain Key = 8
X(s, p, t) <- s in Text, p in Position, t in Token, t == (s^2 + 7 s p^2 + p^3 s^3) % 211 % 5
Target(s, p, t) <- X(s, q, t), p in Position, p == q + 1
Test(s) <- s in Text, s >= 100

param Emb[Token, Width]
param Place[Position, Width]
param WQ[Head, Width, Key]
param WK[Head, Width, Key]
param WV[Head, Width, Key]
param WO[Head, Key, Width]
param Up[Width, Width]
param Down[Width, Width]
param Out[Width, Token]

Stream[s, p, d] = X(s, p, t) Emb[t, d] + Place[p, d]
Q[s, h, p, k] = Stream[s, p, d] WQ[h, d, k]
K[s, h, p, k] = Stream[s, p, d] WK[h, d, k]
V[s, h, p, k] = Stream[s, p, d] WV[h, d, k]
Attention[s, h, p, q.] = softmax(Q[s, h, p, k] K[s, h, q, k] / sqrt(8)) if q <= p
Mixed[s, h, p, k] = Attention[s, h, p, q] V[s, h, q, k]
Middle[s, p, d.] = lnorm(Stream[s, p, d] + Mixed[s, h, p, k] WO[h, k, d])
Final[s, p, d.] = lnorm(Middle[s, p, d] + sum(u: gelu(Middle[s, p, e] Up[e, u]) Down[u, d]))
LogP[s, p, t.] = log_softmax(Final[s, p, d] Out[d, t])

Loss avg= -LogP[s, p, t] if Target(s, p, t), not Test(s)
minimize Loss with adamw(lr=0.01), steps=100

Right(s, p) <- Target(s, p, t), t = argmax(u: LogP[s, p, u])
Accuracy avg= Right(s, p) if Test(s), Target(s, p, _)
Accuracy?
