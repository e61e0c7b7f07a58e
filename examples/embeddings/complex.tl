// Link prediction with ComplEx (Trouillon and others, 2016), inverse relations and the N3 penalty (Lacroix and
// others, 2018). It learns to predict the relation too (Chen and others, 2021).
// Batches are drawn from numbered facts. To number plain triples: nl -ba -w1 train.tsv > numbered.tsv
input Train(Example, Entity, Relation, Entity)
input Valid(Entity, Relation, Entity)
input Test(Entity, Relation, Entity)
domain Way = {Forward, Backward}
domain Rank = 200
param A[Entity, Rank] = normal(0, 0.001)               // an entity is A + iB, and a relation C + iD
param B[Entity, Rank] = normal(0, 0.001)
param C[Relation, Way, Rank] = normal(0, 0.001)
param D[Relation, Way, Rank] = normal(0, 0.001)
Score[h, r, w, t] = (A[h, k] C[r, w, k] - B[h, k] D[r, w, k]) A[t, k] + (A[h, k] D[r, w, k] + B[h, k] C[r, w, k]) B[t, k]

From(n, Forward, h) <- Train(n, h, _, _)
From(n, Backward, t) <- Train(n, _, _, t)
To(n, w, t) <- From(n, v, t), w in Way, v != w
By(n, r) <- Train(n, _, r, _)
HA[n, w, k] = From(n, w, h) A[h, k]
HB[n, w, k] = From(n, w, h) B[h, k]
TA[n, w, k] = To(n, w, t) A[t, k]
TB[n, w, k] = To(n, w, t) B[t, k]
RC[n, w, k] = By(n, r) C[r, w, k]
RD[n, w, k] = By(n, r) D[r, w, k]
Tail[n, w, t] = (HA[n, w, k] RC[n, w, k] - HB[n, w, k] RD[n, w, k]) A[t, k] +
                (HA[n, w, k] RD[n, w, k] + HB[n, w, k] RC[n, w, k]) B[t, k]
Link[n, w, r] = (HA[n, w, k] TA[n, w, k] + HB[n, w, k] TB[n, w, k]) C[r, w, k] +
                (HA[n, w, k] TB[n, w, k] - HB[n, w, k] TA[n, w, k]) D[r, w, k]
LogP[n, w, t] = log_softmax(Tail[n, w, t])
LogQ[n, w, r] = log_softmax(Link[n, w, r])

EntityN3[e] = sum(k: (A[e, k]^2 + B[e, k]^2)^1.5)
RelationN3[r, w] = sum(k: (C[r, w, k]^2 + D[r, w, k]^2)^1.5)
N3[n, w] = From(n, w, h) EntityN3[h] + By(n, r) RelationN3[r, w] + To(n, w, t) EntityN3[t]
Loss = avg(n, w: 0.005 N3[n, w] - To(n, w, t) LogP[n, w, t] - 0.25 By(n, r) LogQ[n, w, r])
minimize Loss with adagrad(lr=0.1), epochs=25, batch Example=100, keep max ValidMRR

// The filtered rank of a validation fact. Test facts are read only here, so as not to count as wrong answers.
Check(h, r, Forward, t) <- Valid(h, r, t)
Check(t, r, Backward, h) <- Valid(h, r, t)
Known(h, r, Forward, t) <- Train(_, h, r, t) or Valid(h, r, t) or Test(h, r, t)
Known(t, r, Backward, h) <- Known(h, r, Forward, t)
Rival(h, r, w, t, u) <- Check(h, r, w, t), u in Entity, not Known(h, r, w, u)
Ahead[h, r, w, t] = sum(u: Score[h, r, w, u] >= Score[h, r, w, t] if Rival(h, r, w, t, u))
ValidMRR avg= 1 / (1 + Ahead[h, r, w, t]) if Check(h, r, w, t)
ValidMRR?
