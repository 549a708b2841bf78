"""The Python side of `warpmark eval`: reading the formats, and running their code."""
