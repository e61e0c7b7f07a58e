// No animal is labelled. Three classifiers learn from what must hold of them.
logic product
Has(Sparrow, Feathers), Has(Sparrow, Wings), Has(Penguin, Feathers), Has(Penguin, Fins)
Has(Bat, Fur), Has(Bat, Wings), Has(Otter, Fur), Has(Otter, Whiskers)
Has(Trout, Scales), Has(Trout, Fins), Has(Carp, Scales), Has(Carp, Whiskers)
input Has(Animal, Trait)
Prey(Otter, Trout), Prey(Penguin, Carp)

param WBird[Trait]
param WMammal[Trait]
param WFish[Trait]
Bird[a] = sig(Has(a, t) WBird[t])
Mammal[a] = sig(Has(a, t) WMammal[t])
Fish[a] = sig(Has(a, t) WFish[t])

Signs = score(forall a: (Has(a, Feathers) -> Bird[a]) and (Has(a, Fur) -> Mammal[a]))
Some = score(forall a: Bird[a] or Mammal[a] or Fish[a])
Apart = score(forall a: not (Bird[a] and Mammal[a]) and not (Fish[a] and (Bird[a] or Mammal[a])))
Diet = score(forall a, b: Prey(a, b) -> not Bird[b] and not Mammal[b])
Truth = log(Signs) + log(Some) + log(Apart) + log(Diet)
maximize Truth with adam(lr=0.2), steps=60

// No rule says what a fish looks like, yet the trout and the carp come out as fish.
Accuracy = avg(a: (Fish[a] > 0.5) == Has(a, Scales))
Fish?
Accuracy?
