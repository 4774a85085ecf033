"""What knows nothing of kernels: the cache folder, quick dataclasses and the cycle collector."""
