"""Attacks, their placebos, and the paired trials that measure them."""
