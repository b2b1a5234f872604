"""Plain tables: their dialect, their fields, lists of names, and tab-separated output."""
