"""Genotype files, and the tables of phenotypes and covariates that go with them."""
