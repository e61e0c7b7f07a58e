// A perceptron learns the majority of three bits.
domain Bit = 3
X = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1], [1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]]
Y = [0, 0, 0, 1, 0, 1, 1, 1]

param W[Bit]
param B
Score[e] = W[i] X[e, i] + B
Guess[e] = step(Score[e])

// step has no gradient, so the loss is on the score: each example should be on its side by a margin of 1.
Loss = avg(e: relu(1 - (2 Y[e] - 1) Score[e]))
minimize Loss with sgd(lr=0.5), steps=100

Accuracy = avg(e: Guess[e] == Y[e])
Accuracy?
