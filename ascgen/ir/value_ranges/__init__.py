"""The range of each integer at each statement, and so the width in which a core computes it.

The emitter writes its arithmetic from these facts, and the cost model charges it from them.
"""
