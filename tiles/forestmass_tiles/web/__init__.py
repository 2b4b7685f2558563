"""Remote files: addresses, requests, the cache, and waiting for bytes."""
