"""Images to the features of a fixed, pretrained encoder, each image computed once."""
