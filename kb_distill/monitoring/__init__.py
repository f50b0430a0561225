"""What a server learns from being used: its log, drift, trials and new pairs."""
