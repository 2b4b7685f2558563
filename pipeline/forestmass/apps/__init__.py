"""The other uses of the network: timber outturn, GNSS heights, and the comparisons of the Pu'er study."""
