"""Real data sets (`registry`), users' tables (`tables`) and checks on arguments (`checks`)."""
