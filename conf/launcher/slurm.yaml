# @package _global_
defaults:
  - override /hydra/launcher: submitit_slurm

launcher:
  name: slurm
  partition: null
  cpu_partition: null  # for jobs that use no GPU, such as filling the data caches; null is partition
  account: null
  qos: null
  constraint: null
  gpus: null  # on each node, for a job that trains a network; null is compute.devices, and 0 is none
  cpus: 4  # for each process
  memory_gb: 32  # on each node
  minutes: 240
  requeues: 10  # how often a job that runs out of time goes back into the queue
  width: 64  # the most jobs of an array that run at once
  setup: []  # shell commands to run first, such as 'module load cuda'

# Nodes, tasks and GPUs are settled for each job, in fairexp/cli/launchers/slurm.py.
hydra:
  launcher:
    name: fairexp-${stage}
    submitit_folder: ${hydra.sweep.dir}/%j
    stderr_to_stdout: true
    partition: ${launcher.partition}
    account: ${launcher.account}
    qos: ${launcher.qos}
    constraint: ${launcher.constraint}
    cpus_per_task: ${launcher.cpus}
    mem_gb: ${launcher.memory_gb}
    timeout_min: ${launcher.minutes}
    signal_delay_s: 60
    max_num_timeout: ${launcher.requeues}
    array_parallelism: ${launcher.width}
    setup: ${launcher.setup}
