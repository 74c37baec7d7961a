#!/bin/sh
# sbatch snug.sbatch MODEL [FLAG...]
# A stage on each node, whose layers its tasks share. The first node serves on port 8000.
# Add --gpus-per-task=1 for GPUs, and --host with SNUG_API_KEY for clients on other machines.

#SBATCH --job-name=snug
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --exclusive
#SBATCH --mem=0

# Where the nodes have several networks, name the one between them:
# export OMPI_MCA_btl_tcp_if_include=10.0.0.0/24

exec srun --mpi=pmix --kill-on-bad-exit snug serve "$@" \
    --tp "$SLURM_NTASKS_PER_NODE" --pp "$SLURM_JOB_NUM_NODES"
