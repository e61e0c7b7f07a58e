// A convolutional network tells an upright bar from a level one, wherever it lies in a noisy image.
domain Image = 96
domain Side = 8
domain Tap = 3
domain Channel = 4
domain Class = 2
Label(n, c) <- n in Image, c in Class, c == n % 2
Test(n) <- n in Image, n >= 64
output Pixel[Image, Side, Side]
Pixel[n, x, y] = Even(n) (x == 1 + floor(n / 2) % 6) + Odd(n) (y == 1 + floor(n / 2) % 6) + 0.3 sin(n^2 + 7 x y + x)

param Filter[Channel, Tap, Tap]
param W[Channel, Class]
Feature[n, k, x, y] = relu(Filter[k, dx, dy] Pixel[n, x+dx, y+dy])
Pooled[n, k, x/2, y/2] avg= Feature[n, k, x, y]
Peak[n, k] max= Pooled[n, k, x, y]
LogP[n, c] = log_softmax(Peak[n, k] W[k, c])

Loss avg= -LogP[n, c] if Label(n, c), not Test(n)
minimize Loss with adam(lr=0.05), steps=60

Right(n) <- Label(n, c), c = argmax(k: LogP[n, k])
Accuracy avg= Right(n) if Test(n)
Accuracy?
