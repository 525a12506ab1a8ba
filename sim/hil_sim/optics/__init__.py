"""Light as pure functions: grids, propagation and fibre modes."""
