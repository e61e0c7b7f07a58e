// Link prediction with ComplEx (Trouillon and others, 2016), inverse relations and the N3 penalty (Lacroix and others, 2018).
input Train(Entity, Relation, Entity)
input Valid(Entity, Relation, Entity)
input Test(Entity, Relation, Entity)
domain Way = {Forward, Backward}
Fact(h, r, Forward, t) <- Train(h, r, t)
Fact(t, r, Backward, h) <- Train(h, r, t)

domain Rank = 200
param A[Entity, Rank] = normal(0, 0.01)                // an entity is A + iB, and a relation C + iD
param B[Entity, Rank] = normal(0, 0.01)
param C[Relation, Way, Rank] = normal(0, 0.01)
param D[Relation, Way, Rank] = normal(0, 0.01)
Re[h, r, w, k] = A[h, k] C[r, w, k] - B[h, k] D[r, w, k]
Im[h, r, w, k] = A[h, k] D[r, w, k] + B[h, k] C[r, w, k]
Score[h, r, w, t] = Re[h, r, w, k] A[t, k] + Im[h, r, w, k] B[t, k]
LogP[h, r, w, t] = log_softmax(Score[h, r, w, t])
LogQ[h, r., w, t] = log_softmax(Score[h, r, w, t])      // predicting the relation too helps (Chen and others, 2021)

EntityN3[e] = sum(k: (A[e, k]^2 + B[e, k]^2)^1.5)
RelationN3[r, w] = sum(k: (C[r, w, k]^2 + D[r, w, k]^2)^1.5)
Loss avg= 0.01 (EntityN3[h] + RelationN3[r, w] + EntityN3[t]) - LogP[h, r, w, t] - 0.5 LogQ[h, r, w, t] if Fact(h, r, w, t)
minimize Loss with adam(lr=0.03), steps=100, keep max ValidMRR

// The filtered rank of a validation fact. Test facts are read only here, so as not to count as wrong answers.
Check(h, r, Forward, t) <- Valid(h, r, t)
Check(t, r, Backward, h) <- Valid(h, r, t)
Known(h, r, Forward, t) <- Train(h, r, t) or Valid(h, r, t) or Test(h, r, t)
Known(t, r, Backward, h) <- Known(h, r, Forward, t)
Rival(h, r, w, t, u) <- Check(h, r, w, t), u in Entity, not Known(h, r, w, u)
Ahead[h, r, w, t] = sum(u: Score[h, r, w, u] >= Score[h, r, w, t] if Rival(h, r, w, t, u))
ValidMRR avg= 1 / (1 + Ahead[h, r, w, t]) if Check(h, r, w, t)
ValidMRR?
