"""Run directories, and judging the controllers in them."""
