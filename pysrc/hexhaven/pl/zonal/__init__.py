"""The zonal functions: each streams a source through the kernels. They only read, and importing them loads Numba."""

# glibc hands freed memory back to the kernel until it has seen a block this large freed (M_MMAP_THRESHOLD in
# mallopt(3)). Each batch's arrays would then be faulted in afresh, which is a fifth of a call.
bytes(24 << 20)
