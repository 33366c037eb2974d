"""Sources, label sheets, corruption, augmentation and the input pipeline."""
