"""Networks. Each runs on JAX arrays in training and on NumPy arrays in a deployed controller."""
