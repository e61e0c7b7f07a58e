"""The engines that run instructions."""
