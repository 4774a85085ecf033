"""Queue-driven pipelines: chains of AICPU tasks that feed a kernel from device queues."""
