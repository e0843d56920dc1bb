"""Measures, in Polars: frames in, frames out. An undefined rate is null."""
