"""GUIDE: choosing a predictor by a chi-squared test."""
