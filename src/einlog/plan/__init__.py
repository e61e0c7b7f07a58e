"""From a graph to instructions: estimates, routing, contraction order and liveness."""
