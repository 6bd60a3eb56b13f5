"""A hash for the tables that compiled code keeps."""

from stream_core.compiled.jit import inline


@inline
def hash_of(a: int, b: int, c: int) -> int:
    """32 bits that depend on all three numbers."""
    return (a * 0x2545F4914F6CDD1D + b * 0x5851F42D4C957F2D + c * 0x369DEA0F31A53F85) >> 32 & 0xFFFFFFFF
