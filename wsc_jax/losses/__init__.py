"""Pure loss functions: arrays in, float32 arrays out."""
