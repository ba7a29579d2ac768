"""The matchers: images in, pairs of points out."""
