"""The public functions that join the packages: `convert`, `verify` and `load`."""
