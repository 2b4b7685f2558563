"""The Pu'er study's comparisons."""
