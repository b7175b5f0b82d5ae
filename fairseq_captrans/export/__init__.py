"""Making of finished runs what can be handed on: bundles and ONNX folders with their cards, and ensembles."""
