#!/bin/sh
# The verl script that the guide's example searches from.
python3 -m verl.trainer.main_ppo \
  algorithm.adv_estimator=grpo \
  actor_rollout_ref.model.path=Qwen/Qwen3-8B \
  actor_rollout_ref.rollout.n=8 \
  actor_rollout_ref.rollout.tensor_model_parallel_size=2 \
  actor_rollout_ref.actor.ppo_mini_batch_size=32 \
  actor_rollout_ref.actor.optim.lr=1e-6 \
  data.train_batch_size=32 \
  data.max_prompt_length=1024 \
  data.max_response_length=8192 \
  trainer.nnodes=2 \
  trainer.n_gpus_per_node=8 \
  trainer.total_training_steps=200
