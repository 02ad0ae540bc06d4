"""Array geometry, measurement batches and SIMD primitives, shared by the xApp and the simulator."""
