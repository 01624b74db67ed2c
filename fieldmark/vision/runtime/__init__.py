"""The ways to run a model, in torch or in ONNX Runtime, and the choice between them."""
