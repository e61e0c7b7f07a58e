// A graph network labels the members of three clubs, given one member of each. A member's only feature is who it is.
domain Member = 30
domain Club = 3
domain Hidden = 8
Label(n, c) <- n in Member, c in Club, c == floor(n / 10)
Knows(n, m) <- Label(n, c), Label(m, c), ((n + m) % 3 != 0 or n == m)
Knows(5, 15), Knows(15, 5), Knows(17, 27), Knows(27, 17)
Train(0), Train(10), Train(20)

param Start[Member, Hidden] = normal(0, 0.1)
param W[Hidden, Hidden]
param Out[Hidden, Club]
Share[n, m] = normalize(Knows(n, m))
Emb[n, 0, d] = Start[n, d]
Emb[n, l+1, d] = tanh(Share[n, m] Emb[m, l, e] W[e, d]) if l < 2
LogP[n, c] = log_softmax(Emb[n, 2, d] Out[d, c])

Loss avg= -LogP[n, c] if Label(n, c), Train(n)
minimize Loss with adam(lr=0.05), steps=40

Right(n) <- Label(n, c), c = argmax(k: LogP[n, k])
Accuracy avg= Right(n) if n in Member, not Train(n)
Accuracy?
