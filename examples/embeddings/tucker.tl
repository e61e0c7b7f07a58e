// Link prediction with TuckER (Balažević and others, 2019): the graph is one core times three factor matrices.
input Train(Entity, Relation, Entity)
input Valid(Entity, Relation, Entity)
input Test(Entity, Relation, Entity)
domain Way = {Forward, Backward}
Fact(h, r, Forward, t) <- Train(h, r, t)
Fact(t, r, Backward, h) <- Train(h, r, t)

domain Rank = 64
domain RelationRank = 30
param E[Entity, Rank] = normal(0, 0.1)
param R[Relation, Way, RelationRank] = normal(0, 0.1)
param Core[Rank, RelationRank, Rank] = normal(0, 0.1)
Map[r, w, i, k] = Core[i, j, k] R[r, w, j]
Query[h, r, w, k] = dropout(E[h, i], 0.2) dropout(Map[r, w, i, k], 0.3)
Score[h, r, w, t] = dropout(Query[h, r, w, k], 0.3) E[t, k]
LogP[h, r, w, t] = log_softmax(Score[h, r, w, t])
LogQ[h, r., w, t] = log_softmax(Score[h, r, w, t])      // predicting the relation too helps (Chen and others, 2021)

Loss avg= -LogP[h, r, w, t] - 0.5 LogQ[h, r, w, t] if Fact(h, r, w, t)
minimize Loss with adam(lr=0.02), steps=300, keep max ValidMRR

// The filtered rank of a validation fact. Test facts are read only here, so as not to count as wrong answers.
Check(h, r, Forward, t) <- Valid(h, r, t)
Check(t, r, Backward, h) <- Valid(h, r, t)
Known(h, r, Forward, t) <- Train(h, r, t) or Valid(h, r, t) or Test(h, r, t)
Known(t, r, Backward, h) <- Known(h, r, Forward, t)
Rival(h, r, w, t, u) <- Check(h, r, w, t), u in Entity, not Known(h, r, w, u)
Ahead[h, r, w, t] = sum(u: Score[h, r, w, u] >= Score[h, r, w, t] if Rival(h, r, w, t, u))
ValidMRR avg= 1 / (1 + Ahead[h, r, w, t]) if Check(h, r, w, t)
ValidMRR?
