// Rules and tensors in one program: find each person's relatives, then average their heights.
Parent(Ada, Bo), Parent(Ada, Cy), Parent(Bo, Di)
Height[Bo] = 180
Height[Cy] = 165
Height[Di] = 171

Ancestor(x, y) <- Parent(x, y)
Ancestor(x, z) <- Ancestor(x, y), Parent(y, z)
Mean[x] avg= Height[y] if Ancestor(x, y)

Ancestor(Ada, y)?
Mean?
