"""What happens to each fix: cleaning, sampling, reports, verdicts and completions."""
