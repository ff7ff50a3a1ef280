# shellcheck shell=bash
# How jobs are launched. A launcher is called as in Kaldi:  $cmd [--gpu N] JOB=1:N log command...
#   train_cmd   jobs without a GPU      cuda_cmd   jobs with GPUs      decode_cmd   decoding without a GPU
# Choose below, or for one run with `cmd_backend=slurm ./run.sh` or `./run.sh --cmd CMD`.
cmd_backend=${cmd_backend:-local}

case $cmd_backend in
    local)
        train_cmd="givekws run-local"
        cuda_cmd=$train_cmd
        decode_cmd=$train_cmd
        ;;
    slurm)  # Add what your cluster wants, such as: --partition gpu --num-threads 4 --mem 8G --sbatch=--account=speech
        train_cmd="givekws run-slurm"
        cuda_cmd="givekws run-slurm"
        decode_cmd="givekws run-slurm"
        ;;
    *)  # Your own, such as run.pl or "queue.pl --mem 8G", from PATH or from this recipe's utils/
        train_cmd=$cmd_backend
        cuda_cmd=$cmd_backend
        decode_cmd=$cmd_backend
        ;;
esac
export train_cmd cuda_cmd decode_cmd
