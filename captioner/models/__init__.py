"""The only definition of each network."""
