"""What knows nothing of kernels: the cache folder, names, characters and the cycle collector."""
