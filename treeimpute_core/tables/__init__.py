"""Users' tables: containers and files, column kinds and roles, and writing fills back."""
