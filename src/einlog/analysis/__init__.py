"""From a syntax tree to checked definitions: names, sums, safety, domains and strata."""
