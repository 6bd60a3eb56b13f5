"""What compiled code is written with: decorators, vectors, arrays and a heap."""
