"""Expression matrices and files of biclusters."""
