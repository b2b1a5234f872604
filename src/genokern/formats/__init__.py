"""Readers and writers of file formats, in subpackages by subject. They contain no engine logic."""
