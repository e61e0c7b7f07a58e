// Learn one vector for each entity and relation, such that extraction from the embedded graph gives the facts back.
// Pass the results to the Tucker backend: factors={"Entity": result["E"], "Relation": result["R"]}.
input Train(Entity, Relation, Entity)
domain Rank = 24
domain RelationRank = 24
param E[Entity, Rank] = normal(0, 0.1)
param R[Relation, RelationRank] = normal(0, 0.2)

Core[i, j, k] = Train(h, r, t) E[h, i] R[r, j] E[t, k]
Score[h, r, t] = Core[i, j, k] E[h, i] R[r, j] E[t, k]
Logit[h, r, t] = (Score[h, r, t] - 0.5) / 0.1
Loss avg= softplus(Logit[h, r, t]) - Train(h, r, t) Logit[h, r, t]
minimize Loss with adam(lr=0.01), steps=150
