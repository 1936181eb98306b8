"""A study's findings as a page, as charts and as a few lines of text. No statistic is computed here."""
