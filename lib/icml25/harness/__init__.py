"""What a study is, and how it is run, stored and judged. Nothing here knows any paper."""
