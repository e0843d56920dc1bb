"""`train`: takes a scenario's users to a folder of adapters. Nothing here imports torch."""
