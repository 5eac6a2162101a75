"""How a user's own table is understood: its header, its columns and its cells."""
