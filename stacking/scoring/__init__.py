"""Batch scoring: score, check, publish. Start at `job.ScoreJob.run`."""
