"""Photos: decoding, boxes, and the layouts of data sets."""
