"""The release. It stands apart so that no module has to import the package's top for it."""

__version__ = "1.0.0"
