"""Reading of golden files and label files into cases."""
