"""Steps, and how each is fitted. A new step is one class, and one entry in `chain.STEPS`."""
