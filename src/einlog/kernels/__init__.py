"""Array primitives that backends share."""
