"""Generated from compiler/cost by build/release/test-bin/operator_tables."""

CYCLES_PER_MULTIPLY_ACCUMULATE = 0.01640625
CYCLES_PER_ELEMENT_WRITTEN = 1.57
