"""PT2E quantization for the NPU."""
