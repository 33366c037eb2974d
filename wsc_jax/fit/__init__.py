"""From a folder of images and its labels to a model and an audit, with no config file."""
