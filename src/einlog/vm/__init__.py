"""The machine: registers, slots, dispatch, loops and tracing."""
