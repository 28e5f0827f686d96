"""JIT and SIMD primitives shared by distances, features and search."""
