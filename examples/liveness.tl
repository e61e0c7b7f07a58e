// Live variables: a variable is live at a point if some path uses it before defining it again.
Next(1, 2), Next(2, 3), Next(3, 2), Next(3, 4)
Defines(1, "i"), Defines(1, "spare"), Defines(3, "i")
Uses(2, "i"), Uses(4, "i")

Live(v, p) <- Uses(p, v)
Live(v, p) <- Live(v, q), Next(p, q), not Defines(p, v)
DeadStore(p, v) <- Defines(p, v), not (exists q: Next(p, q), Live(v, q))

DeadStore(p, v)?
