"""Looking at data: its summary, and single rows with where they came from, for a terminal or a notebook."""
