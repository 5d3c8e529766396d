"""Where a sweep's jobs run: in this process, in a pool of processes, or on SLURM."""
