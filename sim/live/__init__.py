"""The live view: the report, served while a run goes on. It reads committed ticks, and never a running arm."""
