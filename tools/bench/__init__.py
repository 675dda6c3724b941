"""Cairn beside its peers and the limits of the machine. Start it with tools/bench/run."""
