"""Counting the common bits of the rows of bit matrices.

A matrix is `uint64[item, plane, word]`: each item (a SNP, a gene) has one or more bit planes, with one bit for each
position (a sample, a condition). `row_sums` counts on CPUs, `products` on tensor cores, and `columns` through OpenCL.
"""
