"""Evaluate a PyTensor graph at native speed, without compiling each model.

`lowering` translates the graph and its data to a `program` of vector instructions, and
`interpreter` runs it.
"""
