"""Column models and base classes for methods that grow trees."""
