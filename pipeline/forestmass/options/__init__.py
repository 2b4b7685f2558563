"""Option groups and their validation. Nothing heavy is imported here: `--help` reads this package."""
