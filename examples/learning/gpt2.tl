// GPT-2, on the weights of distilbert/distilgpt2. Put that model's model.safetensors beside this file.
domain Head = 12
domain Key = 64
domain Role = 3
input Text(Position, Token)

Emb[t, d] = tensor("model.safetensors", "transformer.wte.weight")
Place[q, d] = tensor("model.safetensors", "transformer.wpe.weight")
Gain1[l, d] = tensor("model.safetensors", "transformer.h.{l}.ln_1.weight")
Shift1[l, d] = tensor("model.safetensors", "transformer.h.{l}.ln_1.bias")
WIn[l, d, m] = tensor("model.safetensors", "transformer.h.{l}.attn.c_attn.weight")
BIn[l, m] = tensor("model.safetensors", "transformer.h.{l}.attn.c_attn.bias")
WOut[l, e, d] = tensor("model.safetensors", "transformer.h.{l}.attn.c_proj.weight")
BOut[l, d] = tensor("model.safetensors", "transformer.h.{l}.attn.c_proj.bias")
Gain2[l, d] = tensor("model.safetensors", "transformer.h.{l}.ln_2.weight")
Shift2[l, d] = tensor("model.safetensors", "transformer.h.{l}.ln_2.bias")
WUp[l, d, u] = tensor("model.safetensors", "transformer.h.{l}.mlp.c_fc.weight")
BUp[l, u] = tensor("model.safetensors", "transformer.h.{l}.mlp.c_fc.bias")
WDown[l, u, d] = tensor("model.safetensors", "transformer.h.{l}.mlp.c_proj.weight")
BDown[l, d] = tensor("model.safetensors", "transformer.h.{l}.mlp.c_proj.bias")
Gain[d] = tensor("model.safetensors", "transformer.ln_f.weight")
Shift[d] = tensor("model.safetensors", "transformer.ln_f.bias")

Stream[0, p, d] = Text(p, t) Emb[t, d]
Stream[0, p, d] = Place[q, d] if Text(p, _), q == p
Normed[l, p, d.] = Gain1[l, d] lnorm(Stream[l, p, d]) + Shift1[l, d]
Packed[l, p, m] = Normed[l, p, d] WIn[l, d, m] + BIn[l, m]
output QKV[Layer, Position, Role, Head, Key]
QKV[l, p, r, h, k] = split(Packed[l, p, m])
Attention[l, h, p, q.] = softmax(QKV[l, p, 0, h, k] QKV[l, q, 1, h, k] / 8) if q <= p
Mixed[l, p, h, k] = Attention[l, h, p, q] QKV[l, q, 2, h, k]
Merged[l, p, e] = concat(Mixed[l, p, h, k])
Middle[l, p, d] = Stream[l, p, d] + Merged[l, p, e] WOut[l, e, d] + BOut[l, d]
Inner[l, p, d.] = Gain2[l, d] lnorm(Middle[l, p, d]) + Shift2[l, d]
Wide[l, p, u] = gelu_tanh(Inner[l, p, d] WUp[l, d, u] + BUp[l, u])
Stream[l+1, p, d] = Middle[l, p, d] + Wide[l, p, u] WDown[l, u, d] + BDown[l, d]
Final[p, d.] = Gain[d] lnorm(Stream[-1, p, d]) + Shift[d]
Logit[p, t] = Final[p, d] Emb[t, d]

Next(p, t) <- t = argmax(u: Logit[p, u])
Next?
