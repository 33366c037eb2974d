"""Weakly-supervised contrastive learning in JAX."""
