"""What a segmentation gives, and the files that it is written to."""
