"""Likelihoods and the Newton solver that maximises them: arrays in, arrays out.

A design matrix is stored with one row per term and one column per patient, and its first row is the intercept.

All linear algebra goes through NumPy. SciPy's wheels bring a second BLAS with its own threads, and a loop that
alternates between the two runs many times slower, as each waits for the other's spinning threads.
"""
