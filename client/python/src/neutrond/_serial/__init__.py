"""Runs programs on a board with NXP's model runner firmware, over a serial port."""
