"""The built-in methods and fills. They load by entry point, as anyone's do."""
