"""Devices, stages of tasks, scheduling, checkpoints, reports, and storage between stages."""
