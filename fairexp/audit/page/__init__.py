"""The audit's page: its words, the numbers that its sliders read, its templates and its scripts."""
