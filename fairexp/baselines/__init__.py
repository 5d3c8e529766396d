"""Other people's methods, fitted on the same splits and judged by the same evaluator as ours."""
