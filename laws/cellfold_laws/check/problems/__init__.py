"""Cases for a kernel that has a reference. A problem is a reference and a maker of its inputs.

problem     loads the two, and makes the arguments for given sizes
globals     the maker of a file whose sizes are its globals, as KernelBench's are
survey      what one traced run says of the reference
sizes       which sizes are valid, and `growth` what they cost
subject     one problem in one dtype, with what the flags allow
values      exact and structured values
trial       one probe, made of `features`; `trial_calls` builds its calls and their enclosures
sweep       which trials are made, and `suite` hands them to the runner
standard    the problems that libraries are held to

Only these modules need PyTorch.
"""
