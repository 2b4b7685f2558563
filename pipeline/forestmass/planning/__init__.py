"""Where to measure: plots drawn by chance, spread over the features and the ground."""
