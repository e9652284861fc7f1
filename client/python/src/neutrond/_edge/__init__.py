"""Edge programs: their form on the wire, and delegation inside ExecuTorch's own pipeline."""
