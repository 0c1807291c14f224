"""Everything that cellfold computes, as plain data that can be hashed, printed and proved.

`expression`, `primitives`            a function of single elements
`operations`, `map_reduce`            the core operations
`loops`, `loop_nests`                 the loops that carry those out
`tensor_program`, `buffer_program`    lists of core operations, without and with memory
"""
