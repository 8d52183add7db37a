"""The search of objectives with many narrow basins: cycles, peaks, breakpoints, thresholds."""
