#!/usr/bin/env bash
# Trains over several nodes, and goes on in a new allocation whenever its time runs out or it is preempted:
#   sbatch configs/slurm.sbatch my.yaml output_dir=/shared/runs/my
# output_dir must be on a file system that all the nodes share.
#SBATCH --job-name=dtengine
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append

# Three minutes before the limit the ranks, but not this script, get SIGTERM. They save, and exit with 143.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dtengine run "$@"
status=$?

# scancel ends this script too, so a cancelled job never gets here.
if ((status == 143)); then
  # One task of an array has the array's own job id, which would requeue them all.
  job=$SLURM_JOB_ID
  [[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  scontrol requeue "$job"
fi
exit "$status"
