"""Teaching a model: training data, the plan with its estimates, the job, and exports."""
