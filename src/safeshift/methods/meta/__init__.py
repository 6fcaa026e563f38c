"""Methods for an unknown safety rule: meta-training on logs of known ones, and adaptation."""
