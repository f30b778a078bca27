"""A slide and a model make another slide: the tile grid, context, glass and provenance."""
