"""The commands. Each module is one, named as the module is, with a function `command`.

A command parses its arguments, calls the library and prints. It imports the library inside the function,
so that `--help` stays quick.
"""
