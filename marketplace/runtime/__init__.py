"""Where a study runs: in this process, on local Flower processes, or on a federation."""
