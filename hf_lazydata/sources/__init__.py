"""Sources: finding files, dividing them into pieces, and a reader for each format, all of which give `Batch`es."""
